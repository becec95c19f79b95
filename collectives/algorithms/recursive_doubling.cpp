#include "collectives/algorithms/algorithms.hpp"
#include "collectives/algorithms/tree.hpp"

#include <utility>

namespace tutti::detail {

// Virtual ranks swap all that they have, at doubling distances. Both sides of a swap compute the
// same bits. Cost: L steps and L n bytes; one step more unless P is a power of two.
void allreduce_by_recursive_doubling(schedule_builder& plan) {
  among_virtual_ranks(plan, [&](const rank_folding& fold, piece ours, piece theirs) {
    piece spare = plan.scratch();
    for (int distance = 1; distance < fold.virtual_ranks; distance *= 2) {
      const int peer = fold.first_in(fold.virtual_rank_of(plan.self) ^ distance);
      std::swap(theirs, spare);
      plan.send(peer, ours);
      plan.receive(peer, theirs);
      plan.combine(plan.output(), ours, peer, theirs);
      ours = plan.output();
    }
  });
}

// After round k a rank has combined its data with that of the 2^(k+1) - 1 ranks before it.
// Cost: L steps, L n bytes.
void scan_by_recursive_doubling(schedule_builder& plan) {
  const bool exclusive = plan.kind == collective_kind::exscan;
  // The reduction of our data and of all that has come so far, and where the next one goes.
  piece total = plan.input();
  const piece next_total = exclusive ? plan.scratch() : plan.output();
  piece theirs = plan.scratch();
  piece spare = plan.scratch();
  if (exclusive && plan.in_place && plan.self > 0 && plan.self + 1 < plan.ranks)
    plan.copy(next_total, std::exchange(total, next_total));
  for (int distance = 1; distance < plan.ranks; distance *= 2) {
    if (plan.self + distance < plan.ranks)
      plan.send(plan.self + distance, total);
    if (plan.self < distance)
      continue;
    std::swap(theirs, spare);
    const piece arrived = exclusive && distance == 1 ? plan.output() : theirs;
    plan.receive(plan.self - distance, arrived);
    if (!exclusive || plan.self + 2 * distance < plan.ranks)
      plan.reduce(next_total, arrived, std::exchange(total, next_total));
    if (exclusive && distance > 1)
      plan.reduce(plan.output(), arrived, plan.output());
  }
  if (!exclusive)
    plan.copy(plan.output(), total);
}

} // namespace tutti::detail
