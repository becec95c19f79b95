#include "collectives/algorithms/algorithms.hpp"
#include "collectives/algorithms/tree.hpp"

#include <ranges>

namespace tutti::detail {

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
  if (place.parent)
    plan.receive(*place.parent, branch);
  else
    for (int part = 0; part < plan.ranks; ++part)
      plan.copy(plan.run_of(branch, part), plan.input(part));
  for (const auto& child : std::views::reverse(place.children))
    plan.send(child.rank, plan.run_of(branch, child.first - place.own.first, child.count));
  plan.copy(plan.output(), plan.run_of(branch, plan.self - place.own.first));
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
