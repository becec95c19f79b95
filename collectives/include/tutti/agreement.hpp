#pragma once

#include <tutti/types.hpp>

#include <vector>

namespace tutti {

/// What `communicator::agree` yields. It is the same on every rank that gets one.
struct agreement {
  /// The bitwise AND of the flags of the ranks that are not absent. With two groups, each gets the
  /// other group's.
  std::uint64_t flags = 0;

  /// The ranks that had died, left or freed the communicator, sorted. The ranks of a remote group
  /// are numbered on from ours, as in `job_ranks`.
  std::vector<rank> absent;

  /// Whether the flags and the absent ranks are the same.
  friend bool operator==(const agreement&, const agreement&) = default;
};

} // namespace tutti
