#pragma once

#include "runtime/progress/wakeup_fd.hpp"

#include <mutex>
#include <thread>

namespace tutti::detail {

/// Keeps a node's pollers going while their threads are held up in users' code, so that a busy
/// process is not taken for dead. It never runs such code, and so one thread serves them all.
class driver::standby_thread {
public:
  /// The thread takes over when it finds the same round of callbacks at two checks this far apart.
  static constexpr duration tick = std::chrono::milliseconds{25};

  static result<std::shared_ptr<standby_thread>> start(std::span<driver* const> drivers);
  ~standby_thread();

  /// Called by a thread that has just counted its entry into users' code.
  void wake_if_dormant() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (dormant_.load(std::memory_order_relaxed)) [[unlikely]] {
      dormant_ = false;
      wakeup_fd_.notify();
    }
  }

  void forget(const driver& leaving);

private:
  /// A driver, with its counters as they were at the last check.
  struct client {
    driver* served;
    unsigned rounds = 0;
    unsigned edges = 0;
    /// Whether one round of callbacks has lasted from one check to the next.
    bool overdue = false;
  };

  void run();
  bool check_clients();
  duration serve(client& each);
  static bool try_acquire(const client& each);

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
