#pragma once

#include <atomic>

namespace tutti::detail {

/// The one word through which threads share a poller. It never blocks.
class baton {
public:
  using state = unsigned;

  static constexpr state free = 0;
  /// A thread is using the poller.
  static constexpr state held = 1;
  /// Commands are queued, or a waiter has just parked. The holder must look before it lets go.
  static constexpr state attention = 2;
  /// A waiter has taken on the polling. It lets go of the baton while it sleeps.
  static constexpr state driven = 4;
  /// Other waiters sleep until their request ends, or that waiter leaves.
  static constexpr state parked = 8;
  /// The progress thread sleeps until that waiter leaves.
  static constexpr state dormant = 16;

  state peek() const { return word_.load(std::memory_order_relaxed); }

  /// Sets `bits`, unless any of `obstacles` is set.
  bool try_set(state bits, state obstacles) {
    for (state seen = peek(); (seen & obstacles) == 0;)
      if (word_.compare_exchange_weak(seen, seen | bits, std::memory_order_acq_rel))
        return true;
    return false;
  }

  /// Changes `seen` to `next`, unless the word has changed meanwhile.
  bool try_replace(state seen, state next) {
    return word_.compare_exchange_strong(seen, next, std::memory_order_acq_rel);
  }

  /// Both return the state before.
  state set(state bits) { return word_.fetch_or(bits, std::memory_order_acq_rel); }
  state clear(state bits) { return word_.fetch_and(~bits, std::memory_order_acq_rel); }

private:
  std::atomic<state> word_{0};
};

} // namespace tutti::detail
