#pragma once

#include "runtime/base/signals_blocked.hpp"
#include "runtime/progress/wakeup_fd.hpp"

#include <mutex>
#include <thread>

#include <pthread.h>

namespace tutti::detail {

/// Keeps a node's pollers going while their threads are held up in users' code, so that a busy
/// process is not taken for dead. It never runs such code, and so one thread serves them all.
class driver::standby_thread {
public:
  /// The thread takes over when it finds the same round of callbacks at two checks this far apart.
  static constexpr duration tick = std::chrono::milliseconds{25};

  static result<std::shared_ptr<standby_thread>> start(std::span<driver* const> drivers) {
    auto made = std::make_shared<standby_thread>();
    if (!made->wakeup_fd_.is_open())
      return os_failure("start the standby thread");
    for (driver* each : drivers)
      made->clients_.push_back({each});
    made->awaited_.reserve(drivers.size() + 1);
    made->dormant_ = true;
    try {
      const signals_blocked guard;
      made->thread_ = std::thread{&standby_thread::run, made.get()};
      return made;
    } catch (const std::system_error& refused) {
      return thread_failure("start the standby thread", refused.code().value());
    }
  }

  ~standby_thread() {
    if (!thread_.joinable())
      return;
    stopping_ = true;
    wakeup_fd_.notify();
    thread_.join();
  }

  /// Called by a thread that has just counted its entry into users' code.
  void wake_if_dormant() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (dormant_.load(std::memory_order_relaxed)) [[unlikely]] {
      dormant_ = false;
      wakeup_fd_.notify();
    }
  }

  void forget(const driver& leaving) {
    const std::lock_guard lock{mutex_};
    std::erase_if(clients_, [&](const client& each) { return each.served == &leaving; });
  }

private:
  // The thread goes dormant only after a second without users' code. Waking it costs a system call,
  // which a program that keeps running callbacks thus never pays.
  static constexpr int quiet_checks_before_dormancy = 40;

  static constexpr int steps_for_one_client = 16;
  static constexpr duration retry_while_locked = std::chrono::milliseconds{1};

  /// A driver, with its counters as they were at the last check.
  struct client {
    driver* served;
    unsigned rounds = 0;
    unsigned edges = 0;
    /// Whether one round of callbacks has lasted from one check to the next.
    bool overdue = false;
  };

  void run() {
    ::pthread_setname_np(::pthread_self(), "tutti-standby");
    wakeup_fd_.sleep();
    time_point next_check;
    for (int quiet_checks = 0; !stopping_;) {
      std::unique_lock lock{mutex_};
      const auto now = std::chrono::steady_clock::now();
      if (now >= next_check) {
        next_check = now + tick;
        quiet_checks = check_clients() ? 0 : quiet_checks + 1;
        // `dormant_` is set a whole tick before the sleep. So a thread that enters users' code
        // without seeing it is found by the last check, and needs no fence.
        if (quiet_checks <= quiet_checks_before_dormancy)
          dormant_ = quiet_checks == quiet_checks_before_dormancy;
      }
      duration limit = next_check - now;
      awaited_.assign(1, {.fd = wakeup_fd_.descriptor(), .events = POLLIN});
      for (client& each : clients_)
        limit = std::min(limit, serve(each));
      lock.unlock();
      if (quiet_checks > quiet_checks_before_dormancy) {
        limit = dormant_ ? duration::max() : duration::zero();
        quiet_checks = 0;
      }
      wakeup_fd_.sleep(limit, awaited_);
    }
  }

  /// Marks the overdue clients. Returns whether any users' code has run since the last check.
  bool check_clients() {
    bool any = false;
    for (client& each : clients_) {
      const auto rounds = each.served->callback_rounds_.load(std::memory_order_relaxed);
      const auto edges = each.served->user_code_edges_.load(std::memory_order_relaxed);
      const bool active = std::exchange(each.edges, edges) != edges || edges % 2 != 0;
      each.overdue = std::exchange(each.rounds, rounds) == rounds && active;
      any |= active;
    }
    return any;
  }

  /// Takes a few steps for a driver that needs them. Returns how long it can then be left alone.
  duration serve(client& each) {
    driver& served = *each.served;
    each.overdue &= each.rounds == served.callback_rounds_.load(std::memory_order_relaxed);
    if (!try_acquire(each)) {
      // The slow code is posting, or another thread is.
      const auto seen = served.lock_.peek();
      const bool needed = (seen & progress_lock::taken_over) != 0 ||
                          (each.overdue && (seen & progress_lock::held) != 0);
      return needed ? retry_while_locked : tick;
    }
    each.overdue = false;
    const bool worked = served.step_briefly(steps_for_one_client, wakeup_fd_);
    const auto until = served.sleeper_.until;
    const auto now = served.poller_.now();
    awaited_.push_back({.fd = served.poller_.descriptor(), .events = POLLIN});
    // Releasing the lock arms the poller, or notifies the sleeper if there is work.
    served.release(progress_lock::held);
    return worked || until <= now ? duration::zero() : std::min(until, now + tick) - now;
  }

  static bool try_acquire(const client& each) {
    driver& served = *each.served;
    for (;;) {
      const auto seen = served.lock_.peek();
      if ((seen & (progress_lock::taken_over | progress_lock::held | progress_lock::returning)) ==
          progress_lock::taken_over) {
        if (served.lock_.try_replace(seen, seen | progress_lock::held))
          return true;
      } else if ((seen & progress_lock::in_user_code) == 0 || !each.overdue) {
        return false;
      } else if (served.lock_.try_replace(seen, (seen & ~progress_lock::in_user_code) |
                                                    progress_lock::taken_over)) {
        served.taken_over_at_ = served.poller_.now();
        return true;
      }
    }
  }

  wakeup_fd wakeup_fd_;
  std::atomic<bool> dormant_{false};
  std::atomic<bool> stopping_{false};
  /// Guards the clients, and is held while one is served.
  std::mutex mutex_;
  std::vector<client> clients_;
  std::vector<pollfd> awaited_;
  std::thread thread_;
};

} // namespace tutti::detail
