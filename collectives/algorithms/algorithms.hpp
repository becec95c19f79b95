#pragma once

#include "collectives/algorithms/schedule_builder.hpp"

// Costs are those of one fragment: the steps in its longest chain of messages, and the bytes that
// the busiest rank sends. P counts the ranks, L is ceil(log2 P), and n is the problem's size.

namespace tutti::detail {

void barrier_by_dissemination(schedule_builder& plan);

void broadcast_by_binomial_tree(schedule_builder& plan);
void reduce_by_binomial_tree(schedule_builder& plan);
void scan_by_binomial_tree(schedule_builder& plan);
void gather_by_binomial_tree(schedule_builder& plan);
void scatter_by_binomial_tree(schedule_builder& plan);
void reduce_scatter_by_binomial_tree(schedule_builder& plan);
void signal_by_binomial_tree(schedule_builder& plan);

void gather_linearly(schedule_builder& plan);
void scatter_linearly(schedule_builder& plan);

void allreduce_by_recursive_doubling(schedule_builder& plan);
void scan_by_recursive_doubling(schedule_builder& plan);

void allreduce_by_reduce_scatter_allgather(schedule_builder& plan);

void broadcast_by_ring(schedule_builder& plan);
void allreduce_by_ring(schedule_builder& plan);
void scan_by_ring(schedule_builder& plan);
void allgather_by_ring(schedule_builder& plan);
void reduce_scatter_by_ring(schedule_builder& plan);

void allgather_by_bruck(schedule_builder& plan);
void alltoall_by_bruck(schedule_builder& plan);

void alltoall_pairwise(schedule_builder& plan);
void reduce_scatter_pairwise(schedule_builder& plan);

void between_groups(schedule_builder& plan);

void write_by_plugin(schedule_builder& plan, const plugin::algorithm& how);

/// An algorithm for one collective: the function that writes its schedule, and what that needs.
struct collective_algorithm {
  void (*write)(schedule_builder& plan);
  /// No rank needs more scratch than n (`scratch` + P `scratch_per_rank`).
  int scratch = 0;
  int scratch_per_rank = 0;
  /// Whether it keeps to the standard grouping, which `tree.hpp` describes.
  bool standard = true;
  /// If not null, it stands in for `write`.
  const plugin::algorithm* of_plugin = nullptr;

  friend bool operator==(const collective_algorithm&, const collective_algorithm&) = default;

  /// The largest fragment whose scratch fits in `room`, but at least one element.
  std::uint64_t largest_fragment(const problem& given, std::uint64_t room) const {
    const auto each = room / std::max(1, scratch + scratch_per_rank * given.ranks);
    return std::max<std::uint64_t>(each / given.element_size, 1) * given.element_size;
  }

  /// Builds this rank's schedule. The algorithm may use more scratch than it needs, up to `room`.
  schedule operator()(const problem& given, std::uint64_t room) const {
    schedule_builder plan{given, room};
    of_plugin != nullptr ? write_by_plugin(plan, *of_plugin) : write(plan);
    return std::move(plan).finish();
  }
};

} // namespace tutti::detail
