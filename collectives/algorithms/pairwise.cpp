#include "collectives/algorithms/algorithms.hpp"
#include "collectives/algorithms/tree.hpp"

namespace tutti::detail {

namespace {

/// Copies this rank's own part. A large part is copied in two halves: one while the first messages
/// travel, and one while the last answers do.
void copy_own_part(schedule_builder& plan, schedule_builder::task_id last_receive) {
  constexpr std::uint64_t least_halved = 32 << 10;
  const piece to = plan.output(plan.self);
  const piece from = plan.input(plan.self);
  if (plan.size < least_halved || plan.in_place || parts_vary(plan.kind))
    return plan.copy(to, from);
  const auto half = plan.size / 2;
  plan.copy(to.slice(0, half), from.slice(0, half));
  const auto rest = plan.size - half;
  plan.copy(to.slice(half, rest), from.slice(half, rest), last_receive);
}

} // namespace

// In round r, the ranks whose numbers add up to r swap their parts for each other. Only a few
// rounds run at once, so that no rank is flooded. Cost: ceil(P / 8) steps, (P - 1) n bytes.
void alltoall_pairwise(schedule_builder& plan) {
  constexpr std::uint64_t rounds_at_once = 8;
  // In place, each round that runs has a copy of what it sends.
  const auto window = static_cast<int>(
      plan.in_place ? std::clamp<std::uint64_t>(plan.scratch_limit(), 1, rounds_at_once)
                    : rounds_at_once);
  const piece saved = plan.scratch(plan.in_place ? window : 0);
  std::vector received(window, schedule_builder::no_task);
  auto last = schedule_builder::no_task;
  for (int round = 0; round < plan.ranks; ++round) {
    const int peer = (round - plan.self + plan.ranks) % plan.ranks;
    if (peer == plan.self)
      continue;
    const int slot = round % window;
    const piece ours = plan.input(peer);
    const piece leaving = plan.in_place ? plan.run_of(saved, slot).as_long_as(ours) : ours;
    plan.copy(leaving, ours);
    plan.order(received[slot], plan.send(peer, leaving));
    last = received[slot] = plan.receive(peer, plan.output(peer));
  }
  copy_own_part(plan, last);
}

// Each rank gets its part of every other, and reduces them itself.
// Cost: one step, (P - 1) n bytes.
void reduce_scatter_pairwise(schedule_builder& plan) {
  const piece inboxes = plan.scratch(plan.ranks);
  const auto inbox = [&](int rank) { return plan.run_of(inboxes, rank).as_long_as(plan.output()); };
  for (int distance = 1; distance < plan.ranks; ++distance) {
    plan.send(plan.ahead(distance), plan.input(plan.ahead(distance)));
    plan.receive(plan.ahead(-distance), inbox(plan.ahead(-distance)));
  }
  plan.copy(inbox(plan.self), plan.input(plan.self));
  const auto merge = [&](int low, int high) { plan.reduce(inbox(low), inbox(low), inbox(high)); };
  const rank_folding fold{plan.ranks};
  for (int pair = 0; pair < fold.pairs; ++pair)
    merge(2 * pair, 2 * pair + 1);
  for (int width = 1; width < fold.virtual_ranks; width *= 2)
    for (int virtual_rank = 0; virtual_rank < fold.virtual_ranks; virtual_rank += 2 * width)
      merge(fold.first_in(virtual_rank), fold.first_in(virtual_rank + width));
  plan.copy(plan.output(), inbox(0));
}

} // namespace tutti::detail
