#include "collectives/algorithms/algorithms.hpp"
#include "collectives/algorithms/tree.hpp"

namespace tutti::detail {

// At doubling distances, a virtual rank gives away half of what it is reducing and keeps the other
// half. The finished shares then go back the same way. Cost: 2 L steps and 2 (P - 1) / P n bytes;
// under 3 n bytes unless P is a power of two.
void allreduce_by_reduce_scatter_allgather(schedule_builder& plan) {
  struct stretch {
    std::uint64_t offset;
    std::uint64_t size;

    piece in(const piece& whole) const { return whole.slice(offset, size); }
  };
  struct swap {
    int peer;
    stretch kept;
    stretch given;
  };
  among_virtual_ranks(plan, [&](const rank_folding& fold, piece ours, const piece& theirs) {
    std::vector<swap> swaps;
    stretch kept{0, plan.size};
    for (int distance = 1; distance < fold.virtual_ranks; distance *= 2) {
      const int peer = fold.first_in(fold.virtual_rank_of(plan.self) ^ distance);
      const auto half = kept.size / plan.element_size / 2 * plan.element_size;
      stretch given{kept.offset + half, kept.size - half};
      kept.size = half;
      if (peer < plan.self)
        std::swap(kept, given);
      plan.send(peer, given.in(ours));
      plan.receive(peer, kept.in(theirs));
      plan.combine(kept.in(plan.output()), kept.in(ours), peer, kept.in(theirs));
      ours = plan.output();
      swaps.insert(swaps.begin(), {peer, kept, given});
    }
    for (const swap& each : swaps) {
      plan.send(each.peer, each.kept.in(plan.output()));
      plan.receive(each.peer, each.given.in(plan.output()));
    }
  });
}

} // namespace tutti::detail
