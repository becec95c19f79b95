#pragma once

#include "collectives/algorithms/schedule_builder.hpp"

#include <bit>
#include <optional>

// The standard grouping of a reduction. If P is not a power of two, the first ranks pair up until
// it is; each pair or single rank is one virtual rank. Then neighbouring virtual ranks are combined
// two by two. Algorithms that keep to this give the same bits as each other, and keep the ranks in
// order.

namespace tutti::detail {

/// Maps P ranks onto a power of two of virtual ranks.
struct rank_folding {
  explicit rank_folding(int ranks)
      : virtual_ranks(static_cast<int>(std::bit_floor<unsigned>(ranks))),
        pairs(ranks - virtual_ranks) {}

  bool is_paired(int rank) const { return rank < 2 * pairs; }
  int virtual_rank_of(int rank) const { return is_paired(rank) ? rank / 2 : rank - pairs; }
  int first_in(int virtual_rank) const {
    return virtual_rank < pairs ? 2 * virtual_rank : virtual_rank + pairs;
  }

  int virtual_ranks;
  int pairs;
};

/// One rank's place in the binomial tree that follows the standard grouping to any root.
struct tree {
  /// A rank, and the consecutive ranks that it stands for.
  struct branch {
    int rank;
    int first;
    int count;
  };

  tree(int self, int ranks, int root);

  branch own;
  std::optional<int> parent;
  /// The smallest branch comes first.
  std::vector<branch> children;
};

// Steps that several algorithms take.

/// Returns where the reduction of our branch is, having sent it to the parent. It is in `total` if
/// there are children. Takes scratch for two.
piece reduce_up(schedule_builder& plan, const tree& place, const piece& total);
void spread_down(schedule_builder& plan, const tree& place, const piece& data);

/// Has the first rank of each virtual rank run `allreduce(folding, its data, scratch)` into the
/// output. The second rank of a pair only sends its input to the first, and receives the result.
void among_virtual_ranks(schedule_builder& plan, auto allreduce) {
  const rank_folding fold{plan.ranks};
  const bool paired = fold.is_paired(plan.self);
  const int mate = plan.self ^ 1;
  if (plan.ranks == 1)
    return plan.copy(plan.output(), plan.input());
  if (paired && mate < plan.self) {
    plan.send(mate, plan.input());
    plan.receive(mate, plan.output());
    return;
  }
  const piece theirs = plan.scratch();
  if (paired) {
    plan.receive(mate, theirs);
    plan.reduce(plan.output(), plan.input(), theirs);
  }
  allreduce(fold, paired ? plan.output() : plan.input(), theirs);
  if (paired)
    plan.send(mate, plan.output());
}

} // namespace tutti::detail
