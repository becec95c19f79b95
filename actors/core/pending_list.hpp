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

  /// Adds an entry. One that equals the previous entry is only counted.
  void add(pending_operation entry);

  /// Adds a message operation. Internal ones are left out, since their communicator lists the call.
  void add(const operation& op, const char* action, need needs);

  /// Adds a one-sided access. One whose place is a layout has no `offset`.
  void add_access(const char* noun, std::optional<std::uint64_t> offset, std::uint64_t size,
                  process_id target, const char* action);

  /// Adds an unexpected message.
  void add_unreceived(const envelope& address, std::uint64_t size);

  /// Such as "world" or "communicator 3".
  static std::string name_of(context_id context);

private:
  snapshot& out_;
};

} // namespace tutti::detail
