#pragma once

#include <tutti/types.hpp>

#include <vector>

namespace tutti {

/// What `communicator::agree` yields. It is the same on every rank that gets one.
struct agreement {
  /// The bitwise AND of the flags of those who are not absent. Of two groups, each gets the
  /// other's.
  std::uint64_t flags = 0;

  /// Those who had died, left or freed the communicator, rising. The ranks of another group count
  /// on from ours, as in `job_ranks`.
  std::vector<rank> absent;

  friend bool operator==(const agreement&, const agreement&) = default;
};

} // namespace tutti
