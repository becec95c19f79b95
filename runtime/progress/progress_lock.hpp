#pragma once

#include <atomic>
#include <cstdint>
#include <forward_list>
#include <mutex>

namespace tutti::detail {

/// The lock through which threads share a poller: one atomic word of flags. Any thread may call any
/// method.
///
/// A locked instruction takes up to 10 ns and waits for all earlier stores, and each post needs
/// two. So a thread that has had the word to itself for long reserves it, and then changes it with
/// plain loads and stores. The next other thread ends the reservation, which takes it a few
/// microseconds. That is also the only time that a thread waits, for the few instructions of one
/// change.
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

  /// `streak` changes in a row earn a reservation. By default, they cost more than ending it does.
  explicit progress_lock(std::uint32_t streak = 2048) : streak_wanted_(streak) {}

  state peek() const { return word_.load(std::memory_order_relaxed) & ~reserved; }

  /// Whether any of `bits` is set.
  bool has(state bits) const { return (peek() & bits) != 0; }

  /// Changes `seen` to `next`, unless the word has changed meanwhile. It acquires and releases, but
  /// is no fence.
  [[gnu::always_inline]] bool try_replace(state seen, state next) {
    reservation& owner = *owner_.load(std::memory_order_acquire);
    if (owner.thread == this_thread()) [[likely]] {
      owner.changing.store(true, std::memory_order_relaxed);
      // `end_reservation` makes this a real fence when it matters.
      std::atomic_signal_fence(std::memory_order_seq_cst);
      if (owner_.load(std::memory_order_relaxed) == &owner) [[likely]] {
        const bool unchanged = word_.load(std::memory_order_acquire) == (seen | reserved);
        if (unchanged) [[likely]]
          word_.store(next | reserved, std::memory_order_release);
        owner.changing.store(false, std::memory_order_release);
        return unchanged;
      }
      owner.changing.store(false, std::memory_order_release);
    }
    return try_replace_shared(seen, next);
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
  state set(state bits);
  state clear(state bits);

  bool is_reserved() const { return (word_.load(std::memory_order_relaxed) & reserved) != 0; }

  /// Whether the system has what a reservation needs.
  static bool can_be_reserved();

private:
  /// Makes the locked changes of other threads fail.
  static constexpr state reserved = 256;

  /// One for each thread that ever had a reservation, since it may learn late that this has ended.
  struct reservation {
    const void* thread = nullptr;
    std::atomic<bool> changing{false};
  };

  static const void* this_thread() { return __builtin_thread_pointer(); }

  bool try_replace_shared(state seen, state next);
  bool lengthen_streak();
  bool reserve();
  void end_reservation();

  std::atomic<state> word_{0};
  std::atomic<reservation*> owner_{&nobody_};
  reservation nobody_;
  /// Threads race on these two, which at worst makes a reservation early or late.
  std::atomic<const void*> last_thread_{nullptr};
  std::atomic<std::uint32_t> streak_{0};
  std::uint32_t streak_wanted_;
  /// Held to begin or end a reservation.
  std::mutex mutex_;
  std::forward_list<reservation> reservations_;
};

} // namespace tutti::detail
