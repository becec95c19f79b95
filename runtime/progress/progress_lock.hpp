#pragma once

#include <atomic>

namespace tutti::detail {

/// The lock through which threads share a poller: one atomic word of flags. Any thread may call any
/// method.
class progress_lock {
public:
  using state = unsigned;

  static constexpr state free = 0;
  /// A thread is using the poller.
  static constexpr state held = 1;
  /// Commands are queued, or a waiter has just parked. The holder must see to them before it
  /// releases the lock.
  static constexpr state attention = 2;
  /// A thread in `wait_until` is in charge of the polling. It clears only `held` while it sleeps.
  static constexpr state driven = 4;
  /// Other waiters sleep until their requests end, or the polling waiter leaves.
  static constexpr state parked = 8;
  /// The progress thread, or the host's loop, sleeps until the polling waiter leaves.
  static constexpr state dormant = 16;
  /// The holder is inside users' code, so the standby thread may take the progress lock from it.
  static constexpr state in_user_code = 32;
  /// The standby thread has taken the lock. Until the users' code returns, only that thread polls.
  static constexpr state taken_over = 64;
  /// The users' code has returned after a takeover, and its thread waits for the lock.
  static constexpr state returning = 128;

  state peek() const { return word_.load(std::memory_order_relaxed); }

  /// Whether any of `bits` is set.
  bool has(state bits) const { return (peek() & bits) != 0; }

  /// Changes `seen` to `next`, unless the word has changed meanwhile. It acquires and releases, but
  /// is no fence.
  bool try_replace(state seen, state next) {
    return word_.compare_exchange_strong(seen, next, std::memory_order_acq_rel);
  }

  /// A full fence for a holder that reads no shared memory until it has released the lock. On x86
  /// the release is one anyway.
  static void fence_by_release() {
#ifndef __x86_64__
    std::atomic_thread_fence(std::memory_order_seq_cst);
#endif
  }

  /// Sets `bits`, unless any of `obstacles` is set.
  bool try_set(state bits, state obstacles) {
    for (state seen = peek(); (seen & obstacles) == 0; seen = peek())
      if (try_replace(seen, seen | bits))
        return true;
    return false;
  }

  /// Clears `bit`, unless it is clear already.
  bool try_clear(state bit) {
    for (state seen = peek(); (seen & bit) != 0; seen = peek())
      if (try_replace(seen, seen & ~bit))
        return true;
    return false;
  }

  /// Both return the state before the change.
  state set(state bits) { return word_.fetch_or(bits, std::memory_order_acq_rel); }
  state clear(state bits) { return word_.fetch_and(~bits, std::memory_order_acq_rel); }

private:
  std::atomic<state> word_{free};
};

} // namespace tutti::detail
