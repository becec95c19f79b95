#pragma once

#include "runtime/base/process_id.hpp"

#include <tutti/counters.hpp>

#include <vector>

namespace tutti::detail {

/// An operation that has not ended, in words: "`what` waits for `awaited` `action`".
struct pending_operation {
  enum class need : std::uint8_t {
    /// The applications of the awaited processes have to do something.
    programs,
    /// The application of any one rank has to do something. `awaited` is empty.
    any_program,
    /// It is enough that the awaited processes' pollers run.
    pollers,
    /// Not an operation, but an unexpected message from the awaited process.
    receive,
  };

  /// Such as "receive (world, tag 7, 8 bytes)".
  std::string what;
  /// Such as "to send it". May be empty.
  std::string action;
  std::vector<process_id> awaited;
  need needs = need::programs;
  /// How many identical operations this entry stands for.
  std::uint64_t count = 1;

  friend bool operator==(const pending_operation&, const pending_operation&) = default;
};

/// One process's counters and pending operations, for `tutti top` and `tutti dump`.
struct snapshot {
  /// Whether a thread is blocked in a `wait`.
  bool thread_waits = false;
  std::vector<counter_set> counters;
  std::vector<pending_operation> pending;
  /// How many more operations there are than `pending` has room for.
  std::uint64_t left_out = 0;
};

} // namespace tutti::detail
