#pragma once

#include "collectives/algorithms/algorithms.hpp"
#include "runtime/settings/collective_rules.hpp"

#include <span>

namespace tutti::detail {

/// The table that chooses the algorithm of a call, after the rules of the `algorithms` setting. The
/// first line that fits wins, and each collective has one that fits any call.
inline std::span<const algorithm_rule> default_algorithm_rules() {
  using enum collective_kind;
  using enum algorithm;
  // A ring moves the fewest bytes, but among many ranks its steps cost more than that saves.
  constexpr int too_many_for_a_ring = 17;
  // A scan along the ring waits for each rank in turn, however small it is.
  constexpr int too_many_for_a_chain = 9;
  // The tree of a reduce_scatter sends all parts together.
  constexpr int too_many_for_one_buffer = 33;
  static constexpr auto rules = std::to_array<algorithm_rule>({
      {barrier, dissemination},
      {broadcast, binomial, 0, too_many_for_a_ring},
      {broadcast, ring, 16 << 20, 3},
      {broadcast, binomial},
      {reduce, binomial},
      {allreduce, reduce_scatter_allgather, 16 << 10, too_many_for_a_ring},
      {allreduce, ring, 256 << 10},
      {allreduce, reduce_scatter_allgather, 16 << 10},
      {allreduce, recursive_doubling},
      {scan, binomial, 0, too_many_for_a_chain},
      {scan, ring},
      {scan, recursive_doubling},
      {exscan, binomial, 0, too_many_for_a_chain},
      {exscan, ring},
      {exscan, recursive_doubling},
      {gather, linear, 4 << 10},
      {gather, binomial, 0, 8},
      {gather, linear},
      {scatter, linear, 4 << 10},
      {scatter, binomial, 0, 8},
      {scatter, linear},
      {allgather, ring, 8 << 10},
      {allgather, bruck},
      {alltoall, pairwise, 512},
      {alltoall, bruck, 0, 8},
      {alltoall, pairwise},
      {reduce_scatter, ring, 8 << 10},
      {reduce_scatter, pairwise, 512, too_many_for_one_buffer},
      {reduce_scatter, binomial, 0, 8},
      {reduce_scatter, pairwise},
      {gatherv, linear},
      {scatterv, linear},
      {allgatherv, ring, 8 << 10},
      {allgatherv, bruck, 0, 4},
      {allgatherv, ring},
      {alltoallv, pairwise},
      {reduce_scatterv, ring, 8 << 10},
      {reduce_scatterv, pairwise, 512, too_many_for_one_buffer},
      {reduce_scatterv, binomial, 0, 8},
      {reduce_scatterv, pairwise},
  });
  return rules;
}

/// Returns the algorithm of the first rule that fits, among `overrides` and then the table above.
/// With `only_standard`, it skips algorithms that leave the standard grouping (see `tree.hpp`).
/// The rules test only what all ranks agree on, so all ranks choose alike.
collective_algorithm choose_algorithm(const problem& given, bool only_standard,
                                      std::span<const algorithm_rule> overrides);

} // namespace tutti::detail
