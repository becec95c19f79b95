#include "collectives/algorithms/recipes.hpp"

namespace tutti::detail {

// In round k each rank signals the one 2^k after it. Cost: L steps, no bytes.
void barrier_by_dissemination(script& plan) {
  auto heard = script::no_task;
  auto told = script::no_task;
  for (int distance = 1; distance < plan.ranks; distance *= 2) {
    const auto telling = plan.send(plan.ahead(distance), {});
    plan.order(heard, telling);
    plan.order(told, telling);
    told = telling;
    heard = plan.receive(plan.ahead(-distance), {});
  }
}

} // namespace tutti::detail
