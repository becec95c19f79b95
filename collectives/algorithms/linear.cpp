#include "collectives/algorithms/algorithms.hpp"

namespace tutti::detail {

// Each rank talks to the root alone, from and to the callers' buffers. Cost: one step, n bytes.
void gather_linearly(schedule_builder& plan) {
  if (plan.self != plan.root) {
    plan.send(plan.root, plan.input());
    return;
  }
  for (int distance = 1; distance < plan.ranks; ++distance)
    plan.receive(plan.ahead(distance), plan.output(plan.ahead(distance)));
  plan.copy(plan.output(plan.self), plan.input());
}

// Cost: one step, and (P - 1) n bytes at the root.
void scatter_linearly(schedule_builder& plan) {
  if (plan.self != plan.root) {
    plan.receive(plan.root, plan.output());
    return;
  }
  for (int distance = 1; distance < plan.ranks; ++distance)
    plan.send(plan.ahead(distance), plan.input(plan.ahead(distance)));
  plan.copy(plan.output(), plan.input(plan.self));
}

} // namespace tutti::detail
