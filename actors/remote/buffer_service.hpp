#pragma once

#include "actors/buffers/buffer_arena.hpp"
#include "actors/remote/courier_call.hpp"
#include "actors/remote/remote_context.hpp"

namespace tutti::detail {

class pending_list;

/// Serves `node::allocate`, and returns the memory of dropped buffers to the system. It needs the
/// progress lock, except for `try_allocate`.
class buffer_service {
public:
  /// An allocation that may wait for room.
  struct allocation final : courier_call {
    allocation(node_context& node, buffer_service& service, byte_count wanted);

    void begin() override { buffers.enter(*this); }

    buffer_service& buffers;
    byte_count size;
  };

  buffer_service(remote_context& context, byte_count budget) : context_(context), budget_(budget) {}

  /// Any thread may call it. It does not wait for its turn.
  result<buffer> try_allocate(byte_count size);

  /// How much of the budget is in use.
  std::uint64_t in_use() const;

  void list_pending(pending_list& out) const;
  void close(const fault& why);

private:
  /// Nothing if there is no room now.
  result<std::optional<buffer>> attempt(byte_count size);

  /// Null until the first allocation, and after `close`.
  std::shared_ptr<buffer_arena> arena() const;

  void enter(allocation& op);
  void serve_waiters();
  void begin_sweeps();
  void sweep();

  remote_context& context_;
  const byte_count budget_;

  mutable std::mutex arena_mutex_;
  std::shared_ptr<buffer_arena> arena_;
  std::optional<lasting_memory::sparse_area> listed_;

  linked_list<operation> waiters_;
  duration retry_pause_{};
  timer retry_{[this] { serve_waiters(); }};
  std::atomic<bool> sweeping_{false};
  timer next_sweep_{[this] { sweep(); }};
};

} // namespace tutti::detail
