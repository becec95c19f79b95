#pragma once

#include "runtime/base/branch_hints.hpp"

#include <atomic>
#include <mutex>

namespace tutti::detail {

/// The lock through which threads share a poller: one atomic word of flags. Any thread may call any
/// method.
///
/// Atomic instructions take a fifth of a small message's time. So the lock can be *biased* towards
/// the thread that made it, which then uses plain loads and stores. Any other thread ends the bias
/// before it changes the word, with a system call.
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

  state peek() const { return word_.load(std::memory_order_relaxed) & ~biased; }

  /// Whether any of `bits` is set.
  bool has(state bits) const { return (peek() & bits) != 0; }

  /// Changes `seen` to `next`, unless the word has changed meanwhile. It acquires and releases, but
  /// is no fence.
  [[gnu::always_inline]] bool try_replace(state seen, state next) {
    if (is_biased_to_caller()) {
      // `end_bias` has the fence that belongs between this store and the next load.
      changing_.store(true, std::memory_order_relaxed);
      std::atomic_signal_fence(std::memory_order_seq_cst);
      const bool may_store =
          is_biased_to_caller() && word_.load(std::memory_order_acquire) == (seen | biased);
      if (usually(may_store))
        word_.store(next | biased, std::memory_order_release);
      changing_.store(false, std::memory_order_release);
      if (usually(may_store))
        return true;
    } else if (state found = seen;
               usually(word_.compare_exchange_strong(found, next, std::memory_order_acq_rel))) {
      return true;
    }
    return try_replace_slow(seen, next);
  }

  /// A full fence for a holder that reads no shared memory until it has released the lock. On x86
  /// an atomic release is one anyway.
  void fence_by_release() const {
#ifdef __x86_64__
    if (!is_biased_to_caller())
      return;
#endif
    std::atomic_thread_fence(std::memory_order_seq_cst);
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
  state set(state bits) { return change(~state{0}, bits); }
  state clear(state bits) { return change(~bits, 0); }

  /// The bias begins at the next change, if that is by the thread that made the lock. Nothing is
  /// offered if the kernel lacks `membarrier`. The first call may take milliseconds.
  void offer_bias();
  bool is_biased() const { return owner_.load(std::memory_order_relaxed) != nullptr; }

private:
  /// Set from the offer on. It sends other threads to `try_replace_slow`.
  static constexpr state biased = 256;

  bool is_biased_to_caller() const {
    return owner_.load(std::memory_order_relaxed) == __builtin_thread_pointer();
  }

  state change(state kept, state added) {
    state seen = peek();
    while (!try_replace(seen, (seen & kept) | added))
      seen = peek();
    return seen;
  }

  bool try_replace_slow(state seen, state next);
  void end_bias();

  std::atomic<state> word_{free};
  /// Whether the owner is between its check of the bias and its store.
  std::atomic<bool> changing_{false};
  /// Null unless the lock is biased.
  std::atomic<const void*> owner_{nullptr};
  const void* const maker_ = __builtin_thread_pointer();
  /// Held while the bias begins or ends.
  std::mutex transition_;
};

} // namespace tutti::detail
