#include "collectives/algorithms/algorithms.hpp"
#include "collectives/algorithms/tree.hpp"

namespace tutti::detail {

namespace {

// The whole data crosses once, at a group's first rank, and takes a binomial tree within the group.
// Cost: up to one step more than the trees of both groups.
void through_first_ranks(schedule_builder& plan) {
  using enum collective_kind;
  const int other_first = plan.ranks;
  if (plan.root == problem::own_root) {
    if (plan.kind == broadcast)
      plan.send(other_first, plan.output());
    else
      plan.receive(other_first, plan.output());
    return;
  }
  tree place{plan.self, plan.ranks, 0};
  place.parent = place.parent.value_or(other_first + plan.root);
  if (plan.kind == broadcast)
    return spread_down(plan, place, plan.output());
  const piece total = plan.scratch();
  // In place, two lone ranks would each wait for their send before they could receive.
  if (plan.kind == allreduce && plan.ranks == 1) {
    plan.copy(total, plan.input());
    plan.send(other_first, total);
  } else {
    reduce_up(plan, place, total);
  }
  if (plan.kind == allreduce)
    spread_down(plan, place, plan.output());
}

// Each part goes straight to its rank. Cost: one step, and n bytes for each rank of the other
// group.
void part_by_part(schedule_builder& plan) {
  using enum collective_kind;
  const bool rooted = plan.kind == gatherv || plan.kind == scatterv;
  const bool is_root = plan.root == problem::own_root;
  for (int turn = 0; turn < plan.remote; ++turn) {
    const int part = (plan.self + turn) % plan.remote;
    if (rooted && !is_root && part != plan.root)
      continue;
    if (!rooted || is_root == (plan.kind == scatterv))
      plan.send(plan.ranks + part, plan.input(input_has_parts(plan.kind) ? part : 0));
    if (!rooted || is_root == (plan.kind == gatherv))
      plan.receive(plan.ranks + part, plan.output(output_has_parts(plan.kind) ? part : 0));
  }
}

} // namespace

void between_groups(schedule_builder& plan) {
  if (plan.root == problem::bystander)
    return;
  if (parts_vary(plan.kind))
    part_by_part(plan);
  else
    through_first_ranks(plan);
}

} // namespace tutti::detail
