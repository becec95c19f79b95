#include "collectives/algorithms/algorithms.hpp"

namespace tutti::detail {

// Each rank talks only to its two neighbours. Successive fragments follow each other round the
// ring, so in a large call all links are busy at once.

// Cost: P - 1 steps, n bytes.
void broadcast_by_ring(schedule_builder& plan) {
  if (plan.self != plan.root)
    plan.receive(plan.ahead(-1), plan.output());
  if (plan.ahead(1) != plan.root)
    plan.send(plan.ahead(1), plan.output());
}

// The data is cut into a share for each rank. Each share goes round once to be reduced and once to
// be handed out; as one rank finishes it, all get the same bits.
// Cost: 2 (P - 1) steps, 2 (P - 1) / P n bytes.
void allreduce_by_ring(schedule_builder& plan) {
  if (plan.ranks == 1)
    return plan.copy(plan.output(), plan.input());
  const auto share = [&](const piece& whole, int behind) {
    const auto start_of = [&](std::uint64_t index) {
      return plan.size / plan.element_size * index / plan.ranks * plan.element_size;
    };
    const int index = plan.ahead(-behind);
    return whole.slice(start_of(index), start_of(index + 1) - start_of(index));
  };
  const piece theirs = plan.scratch();
  for (int step = 0; step < 2 * (plan.ranks - 1); ++step) {
    const bool reducing = step < plan.ranks - 1;
    const piece next = share(plan.output(), step + 1);
    plan.send(plan.ahead(1), share(step == 0 ? plan.input() : plan.output(), step));
    plan.receive(plan.ahead(-1), reducing ? share(theirs, step + 1) : next);
    if (reducing)
      plan.reduce(next, share(theirs, step + 1), share(plan.input(), step + 1));
  }
}

// One message for each rank, so calls and fragments follow each other closely.
// Cost: P - 1 steps, n bytes.
void scan_by_ring(schedule_builder& plan) {
  const bool exclusive = plan.kind == collective_kind::exscan;
  const bool is_last = plan.self + 1 == plan.ranks;
  if (plan.self == 0) {
    if (!is_last)
      plan.send(1, plan.input());
    if (!exclusive)
      plan.copy(plan.output(), plan.input());
    return;
  }
  const piece before = exclusive && (!plan.in_place || is_last) ? plan.output() : plan.scratch();
  const piece total = exclusive ? plan.scratch() : plan.output();
  plan.receive(plan.self - 1, before);
  if (!exclusive || !is_last)
    plan.reduce(total, before, plan.input());
  if (!is_last)
    plan.send(plan.self + 1, total);
  if (exclusive)
    plan.copy(plan.output(), before);
}

// Cost: P - 1 steps, (P - 1) n bytes.
void allgather_by_ring(schedule_builder& plan) {
  for (int step = 0; step < plan.ranks - 1; ++step) {
    plan.send(plan.ahead(1), step == 0 ? plan.input() : plan.output(plan.ahead(-step)));
    plan.receive(plan.ahead(-1), plan.output(plan.ahead(-step - 1)));
  }
  plan.copy(plan.output(plan.self), plan.input());
}

// Each part starts just after its owner, and grows on its way there.
// Cost: P - 1 steps, (P - 1) n bytes.
void reduce_scatter_by_ring(schedule_builder& plan) {
  piece inbox = plan.scratch();
  piece spare = plan.scratch();
  piece total = plan.input(plan.ahead(-1));
  for (int step = 1; step < plan.ranks; ++step) {
    const piece ours = plan.input(plan.ahead(-step - 1));
    plan.send(plan.ahead(1), total);
    std::swap(inbox, spare);
    total = inbox.as_long_as(ours);
    plan.receive(plan.ahead(-1), total);
    plan.reduce(total, total, ours);
  }
  plan.copy(plan.output(), total);
}

} // namespace tutti::detail
