#pragma once

#include "schedule.hpp"

namespace tutti::detail {

enum class collective_kind : std::uint8_t { barrier, broadcast, allreduce };

/// All that a schedule depends on.
struct problem {
  collective_kind kind;
  int self;
  int ranks;
  int root = 0;
  std::uint64_t size = 0;
  std::uint64_t element_size = 1;

  friend bool operator==(const problem&, const problem&) = default;
};

// Each is a pure function. An allreduce must also work when input and output are the same memory.

schedule barrier_by_dissemination(const problem& given);
schedule broadcast_by_binomial_tree(const problem& given);
schedule allreduce_by_recursive_doubling(const problem& given);
schedule allreduce_by_ring(const problem& given);

/// Picks among them, by what all ranks agree on.
schedule plan(const problem& given);

} // namespace tutti::detail
