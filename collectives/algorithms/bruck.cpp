#include "collectives/algorithms/algorithms.hpp"

#include <algorithm>

namespace tutti::detail {

// Both algorithms work on the parts in scratch, rotated so that a rank's own part comes first.

// In each round a rank passes all that it has to the one as far ahead. Parts that vary are padded.
// Cost: L steps, (P - 1) n bytes.
void allgather_by_bruck(schedule_builder& plan) {
  const piece turned = plan.scratch(plan.ranks);
  plan.copy(plan.run_of(turned, 0).as_long_as(plan.input()), plan.input());
  for (int have = 1; have < plan.ranks; have *= 2) {
    const int count = std::min(have, plan.ranks - have);
    plan.send(plan.ahead(have), plan.run_of(turned, 0, count));
    plan.receive(plan.ahead(-have), plan.run_of(turned, have, count));
  }
  for (int index = 0; index < plan.ranks; ++index)
    plan.copy(plan.output(plan.ahead(-index)), plan.run_of(turned, index));
}

// A part that has to go d ranks ahead makes a hop for each bit of d.
// Cost: L steps, up to L P / 2 n bytes.
void alltoall_by_bruck(schedule_builder& plan) {
  const piece turned = plan.scratch(plan.ranks);
  const piece leaving = plan.scratch(plan.ranks / 2);
  const piece coming = plan.scratch(plan.ranks / 2);
  for (int index = 0; index < plan.ranks; ++index)
    plan.copy(plan.run_of(turned, index), plan.input(plan.ahead(index)));
  for (int hop = 1; hop < plan.ranks; hop *= 2) {
    // Returns how many parts make this hop.
    const auto for_each_run = [&](auto visit) {
      int packed = 0;
      for (int first = hop; first < plan.ranks; first += 2 * hop) {
        const int count = std::min(hop, plan.ranks - first);
        visit(plan.run_of(turned, first, count), packed, count);
        packed += count;
      }
      return packed;
    };
    const int hopping = for_each_run([&](const piece& run, int at, int count) {
      plan.copy(plan.run_of(leaving, at, count), run);
    });
    plan.send(plan.ahead(hop), plan.run_of(leaving, 0, hopping));
    plan.receive(plan.ahead(-hop), plan.run_of(coming, 0, hopping));
    for_each_run([&](const piece& run, int at, int count) {
      plan.copy(run, plan.run_of(coming, at, count));
    });
  }
  for (int index = 0; index < plan.ranks; ++index)
    plan.copy(plan.output(plan.ahead(-index)), plan.run_of(turned, index));
}

} // namespace tutti::detail
