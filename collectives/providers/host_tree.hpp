#pragma once

#include "runtime/topology/topology.hpp"

#include <span>

namespace tutti::detail {

/// A tree over the ranks of one host, whose nodes are small groups. The ranks of one L3 cache are
/// grouped first, then those of one NUMA node, and then the rest. Each group's first rank goes on
/// to the next level, so few cache lines cross between caches, and no rank reads many.
struct host_tree {
  static constexpr std::size_t widest_group = 8;

  /// `places` has one for each rank of the host.
  explicit host_tree(std::span<const cpu_place> places);

  /// The ranks of each group, in order. A group comes before the one that its first rank goes on
  /// to, so the last has rank 0. None has fewer than two ranks.
  std::vector<std::vector<int>> groups;

  /// Whether every group combines consecutive ranks.
  bool keeps_order = true;
};

} // namespace tutti::detail
