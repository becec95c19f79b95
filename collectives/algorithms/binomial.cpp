#include "collectives/algorithms/algorithms.hpp"
#include "collectives/algorithms/tree.hpp"

#include <ranges>
#include <utility>

namespace tutti::detail {

namespace {

/// Where that part of the input goes among all of them, without its padding.
piece place_of(const schedule_builder& plan, const piece& all, int part) {
  return plan.run_of(all, part).as_long_as(plan.input(part));
}

void copy_input_parts(schedule_builder& plan, const piece& to) {
  for (int part = 0; part < plan.ranks; ++part)
    plan.copy(place_of(plan, to, part), plan.input(part));
}

/// A reducer must not get the padding of parts that vary.
void combine_parts(schedule_builder& plan, const piece& ours, int peer, const piece& theirs) {
  if (!parts_vary(plan.kind))
    return plan.combine(ours, ours, peer, theirs);
  for (int part = 0; part < plan.ranks; ++part) {
    const piece total = place_of(plan, ours, part);
    plan.combine(total, total, peer, plan.run_of(theirs, part));
  }
}

/// `branch` has room for the parts of our branch. The root's holds them already.
void scatter_down(schedule_builder& plan, const tree& place, const piece& branch) {
  if (place.parent)
    plan.receive(*place.parent, branch);
  for (const auto& child : std::views::reverse(place.children))
    plan.send(child.rank, plan.run_of(branch, child.first - place.own.first, child.count));
  plan.copy(plan.output(), plan.run_of(branch, plan.self - place.own.first));
}

} // namespace

// Cost: L steps, and L n bytes at the root.
void broadcast_by_binomial_tree(schedule_builder& plan) {
  spread_down(plan, {plan.self, plan.ranks, plan.root}, plan.output());
}

// Cost: L steps, n bytes.
void reduce_by_binomial_tree(schedule_builder& plan) {
  const tree place{plan.self, plan.ranks, plan.root};
  const piece total = reduce_up(plan, place, place.parent ? plan.scratch() : plan.output());
  if (!place.parent)
    plan.copy(plan.output(), total);
}

// Brent and Kung's scan. Each rank ends a block of ranks, as long as the lowest set bit of its rank
// plus 1. The totals of blocks go up, and the totals of all ranks before a block come down. That
// takes under 2 P messages, most of them between near ranks and so within a host.
// Cost: 2 L - 2 steps, L n bytes.
void scan_by_binomial_tree(schedule_builder& plan) {
  const bool exclusive = plan.kind == collective_kind::exscan;
  const int block = (plan.self + 1) & -(plan.self + 1);
  const piece before = plan.scratch();
  const piece theirs = plan.scratch();
  const piece next_total = exclusive ? plan.scratch() : plan.output();
  bool has_before = false;
  const auto prepend_from = [&](int rank) {
    plan.receive(rank, has_before ? theirs : before);
    if (std::exchange(has_before, true))
      plan.reduce(before, theirs, before);
  };
  const auto total_in = [&](const piece& room) {
    if (has_before)
      plan.reduce(room, before, plan.input());
    return has_before ? room : plan.input();
  };
  for (int distance = 1; distance < block; distance *= 2)
    prepend_from(plan.self - distance);
  if (plan.self + block < plan.ranks)
    plan.send(plan.self + block, total_in(theirs));
  if (plan.self >= block)
    prepend_from(plan.self - block);
  if (!exclusive || (block > 1 && plan.self + 1 < plan.ranks)) {
    const piece total = total_in(next_total);
    for (int distance = block / 2; distance > 0; distance /= 2)
      if (plan.self + distance < plan.ranks)
        plan.send(plan.self + distance, total);
    if (!exclusive)
      plan.copy(plan.output(), total);
  }
  if (exclusive && has_before)
    plan.copy(plan.output(), before);
}

// Each rank passes on the parts of its whole branch. Cost: L steps, up to 2/3 P n bytes.
void gather_by_binomial_tree(schedule_builder& plan) {
  const tree place{plan.self, plan.ranks, plan.root};
  const piece branch = plan.scratch(place.own.count);
  plan.copy(plan.run_of(branch, plan.self - place.own.first), plan.input());
  for (const auto& child : place.children)
    plan.receive(child.rank, plan.run_of(branch, child.first - place.own.first, child.count));
  if (place.parent)
    plan.send(*place.parent, branch);
  else
    for (int part = 0; part < plan.ranks; ++part)
      plan.copy(plan.output(part), plan.run_of(branch, part));
}

// The reverse of the gather. Cost: L steps, and (P - 1) n bytes at the root.
void scatter_by_binomial_tree(schedule_builder& plan) {
  const tree place{plan.self, plan.ranks, plan.root};
  const piece branch = plan.scratch(place.own.count);
  if (!place.parent)
    copy_input_parts(plan, branch);
  scatter_down(plan, place, branch);
}

// A reduce of all parts to rank 0, and a scatter. For small parts, since it takes 2 P messages
// where the other ways take P^2. Cost: 2 L steps, up to 3/2 P n bytes.
void reduce_scatter_by_binomial_tree(schedule_builder& plan) {
  const tree place{plan.self, plan.ranks, 0};
  const piece all = plan.scratch(plan.ranks);
  const piece theirs = plan.scratch(plan.ranks);
  copy_input_parts(plan, all);
  for (const auto& child : place.children) {
    plan.receive(child.rank, theirs);
    combine_parts(plan, all, child.rank, theirs);
  }
  if (place.parent)
    plan.send(*place.parent, all);
  scatter_down(plan, place, plan.run_of(place.parent ? theirs : all, 0, place.own.count));
}

// Ends at the root once all ranks have started it. Cost: L steps, no bytes.
void signal_by_binomial_tree(schedule_builder& plan) {
  const tree place{plan.self, plan.ranks, plan.root};
  std::vector<schedule_builder::task_id> heard;
  for (const auto& child : place.children)
    heard.push_back(plan.receive(child.rank, {}));
  if (!place.parent)
    return;
  const auto told = plan.send(*place.parent, {});
  for (const auto each : heard)
    plan.order(each, told);
}

} // namespace tutti::detail
