#pragma once

#include "collectives/algorithms/script.hpp"

// Costs are those of one fragment: the steps in its longest chain of messages, and the bytes that
// the busiest rank sends. P counts the ranks, L is ceil(log2 P), and n is the problem's size.

namespace tutti::detail {

void barrier_by_dissemination(script& plan);

void broadcast_by_binomial_tree(script& plan);
void reduce_by_binomial_tree(script& plan);
void gather_by_binomial_tree(script& plan);
void scatter_by_binomial_tree(script& plan);

void gather_linearly(script& plan);
void scatter_linearly(script& plan);

void allreduce_by_recursive_doubling(script& plan);
void scan_by_recursive_doubling(script& plan);

void allreduce_by_reduce_scatter_allgather(script& plan);

void broadcast_by_ring(script& plan);
void allreduce_by_ring(script& plan);
void allgather_by_ring(script& plan);
void reduce_scatter_by_ring(script& plan);

void allgather_by_bruck(script& plan);
void alltoall_by_bruck(script& plan);

void alltoall_pairwise(script& plan);
void reduce_scatter_pairwise(script& plan);

void between_groups(script& plan);

/// An algorithm for one collective.
struct recipe {
  void (*write)(script& plan);
  /// No rank needs more scratch than n (`scratch` + P `scratch_per_rank`).
  int scratch = 0;
  int scratch_per_rank = 0;
  /// Whether it keeps to the standard grouping, which `tree.hpp` describes.
  bool standard = true;

  /// The largest fragment whose scratch fits in `room`, but at least one element.
  std::uint64_t largest_fragment(const problem& given, std::uint64_t room) const;

  /// It may use more scratch than it needs, up to `room`.
  schedule operator()(const problem& given, std::uint64_t room) const;
};

/// By `overrides` and then the default rules, which rest only on what all ranks agree on.
recipe choose_recipe(const problem& given, bool only_standard,
                     std::span<const algorithm_rule> overrides);

/// The two halves of admitting a keyed call: a signal to rank 0, and a broadcast from there.
extern const recipe signal_to_first;
extern const recipe broadcast_from_first;

} // namespace tutti::detail
