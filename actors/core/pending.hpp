#pragma once

#include "actors/core/operation.hpp"
#include "runtime/metrics/snapshot.hpp"

namespace tutti::detail {

/// Where actors list the operations that they keep, for `tutti dump`.
class pending_list {
public:
  using need = pending_operation::need;

  /// Bounds the answer, and the time for which it holds up the poller.
  static constexpr std::size_t most_entries = 20'000;

  explicit pending_list(snapshot& out) : out_(out) {}

  /// One that is just like the last is only counted.
  void add(pending_operation entry);

  /// For a message operation. The runtime's own are passed over: their communicator lists the call.
  void add(const operation& op, const char* deed, need needs);

  /// For a one-sided access. One whose place is a layout has no `offset`.
  void add_access(const char* noun, std::optional<std::uint64_t> offset, std::uint64_t size,
                  process_id home, const char* deed);

  /// For a message that no receive has taken.
  void add_unreceived(const envelope& address, std::uint64_t size);

  /// Such as "world" or "communicator 3".
  static std::string name_of(context_id context);

private:
  snapshot& out_;
};

} // namespace tutti::detail
