#include "collectives/algorithms/algorithms.hpp"

namespace tutti::detail {

// In round k each rank signals the one 2^k after it. Cost: L steps, no bytes.
void barrier_by_dissemination(schedule_builder& plan) {
  auto heard = schedule_builder::no_task;
  auto told = schedule_builder::no_task;
  for (int distance = 1; distance < plan.ranks; distance *= 2) {
    const auto telling = plan.send(plan.ahead(distance), {});
    plan.order(heard, telling);
    plan.order(told, telling);
    told = telling;
    heard = plan.receive(plan.ahead(-distance), {});
  }
}

} // namespace tutti::detail
