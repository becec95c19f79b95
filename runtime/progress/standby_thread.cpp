#include "runtime/progress/standby_thread.hpp"

#include "runtime/base/signals_blocked.hpp"

#include <pthread.h>

namespace tutti::detail {

namespace {

// Waking this thread costs a system call, which a program that keeps running callbacks never pays.
constexpr int quiet_looks_before_dormancy = 40;

constexpr int steps_for_one_client = 16;
constexpr duration pause_while_progress_lock_is_held = std::chrono::milliseconds{1};

} // namespace

result<std::shared_ptr<driver::standby_thread>>
driver::standby_thread::start(std::span<driver* const> drivers) {
  auto made = std::make_shared<standby_thread>();
  if (!made->wakeup_fd_.works())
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

driver::standby_thread::~standby_thread() {
  if (!thread_.joinable())
    return;
  stopping_ = true;
  wakeup_fd_.ring();
  thread_.join();
}

void driver::standby_thread::forget(const driver& leaving) {
  const std::lock_guard lock{mutex_};
  std::erase_if(clients_, [&](const client& each) { return each.served == &leaving; });
}

void driver::standby_thread::run() {
  ::pthread_setname_np(::pthread_self(), "tutti-standby");
  wakeup_fd_.sleep();
  time_point next_look;
  for (int quiet_looks = 0; !stopping_;) {
    std::unique_lock lock{mutex_};
    const auto now = std::chrono::steady_clock::now();
    if (now >= next_look) {
      next_look = now + tick;
      quiet_looks = look() ? 0 : quiet_looks + 1;
      // It says so a whole tick before it sleeps. Whoever has entered users' code without seeing
      // that is found by the last look, and so needs no fence.
      if (quiet_looks <= quiet_looks_before_dormancy)
        dormant_ = quiet_looks == quiet_looks_before_dormancy;
    }
    duration limit = next_look - now;
    awaited_.assign(1, {.fd = wakeup_fd_.descriptor(), .events = POLLIN});
    for (client& each : clients_)
      limit = std::min(limit, serve(each));
    lock.unlock();
    if (quiet_looks > quiet_looks_before_dormancy) {
      limit = dormant_ ? duration::max() : duration::zero();
      quiet_looks = 0;
    }
    wakeup_fd_.sleep(limit, awaited_);
  }
}

/// Returns whether any users' code has run since the last look.
bool driver::standby_thread::look() {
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
duration driver::standby_thread::serve(client& each) {
  driver& served = *each.served;
  each.overdue &= each.rounds == served.callback_rounds_.load(std::memory_order_relaxed);
  if (!take_progress_lock(each)) {
    // The slow code is posting, or another thread is.
    const auto seen = served.progress_lock_.peek();
    const bool needed = (seen & progress_lock::relieved) != 0 ||
                        (each.overdue && (seen & progress_lock::held) != 0);
    return needed ? pause_while_progress_lock_is_held : tick;
  }
  each.overdue = false;
  served.forget_sleeper();
  bool worked = true;
  for (int i = 0; worked && i < steps_for_one_client; ++i) {
    served.poller_.look_around_soon();
    worked = served.step();
  }
  const auto until = served.poller_.next_timer();
  const auto now = served.poller_.now();
  served.sleeper_ = {.alarm = &wakeup_fd_, .until = until, .rung = worked};
  awaited_.push_back({.fd = served.poller_.descriptor(), .events = POLLIN});
  // This arms the poller, and rings if it cannot.
  served.let_go(progress_lock::held);
  return worked || until <= now ? duration::zero() : std::min(until, now + tick) - now;
}

bool driver::standby_thread::take_progress_lock(const client& each) {
  driver& served = *each.served;
  for (;;) {
    const auto seen = served.progress_lock_.peek();
    if ((seen & (progress_lock::relieved | progress_lock::held | progress_lock::returning)) ==
        progress_lock::relieved) {
      if (served.progress_lock_.try_replace(seen, seen | progress_lock::held))
        return true;
    } else if ((seen & progress_lock::lent) == 0 || !each.overdue) {
      return false;
    } else if (served.progress_lock_.try_replace(seen, (seen & ~progress_lock::lent) |
                                                           progress_lock::relieved)) {
      served.relieved_at_ = served.poller_.now();
      return true;
    }
  }
}

} // namespace tutti::detail
