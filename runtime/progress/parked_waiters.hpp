#pragma once

#include "runtime/progress/driver.hpp"

#include <algorithm>
#include <condition_variable>
#include <mutex>

namespace tutti::detail {

/// The threads that sleep in `wait_until` while another one polls. Any thread may call it.
class driver::parked_waiters {
public:
  explicit parked_waiters(progress_lock& lock) : lock_(lock) {}

  /// Sleeps until `done`, or until this thread should try to drive.
  void park(condition done) { sleep(waiter{done, true}); }

  /// Sleeps until `done`, while a thread in the background polls.
  void park_aside(condition done) { sleep(waiter{done, false}); }

  /// Wakes the waiters whose condition has come true.
  void wake_finished() {
    const std::lock_guard lock{mutex_};
    for (waiter& each : waiters_)
      if (!each.woken && each.done())
        each.wake_up();
  }

  /// Wakes one waiter, to take on the polling.
  void wake_successor() {
    const std::lock_guard lock{mutex_};
    const auto next = std::ranges::find_if(
        waiters_, [](const waiter& each) { return each.may_drive && !each.woken; });
    if (next != waiters_.end())
      next->wake_up();
  }

private:
  struct waiter : list_member {
    waiter(condition awaited, bool drives) : done(awaited), may_drive(drives) {}

    void wake_up() {
      woken = true;
      wake.notify_one();
    }

    condition done;
    bool may_drive;
    std::condition_variable wake;
    bool woken = false;
  };

  void sleep(waiter self) {
    std::unique_lock lock{mutex_};
    waiters_.push_back(self);
    // `attention` makes the holder check `done` again, in case it has just made it true.
    const auto seen = lock_.set(progress_lock::parked | progress_lock::attention);
    const bool is_driven = (seen & (progress_lock::driven | progress_lock::taken_over)) != 0;
    if ((is_driven || !self.may_drive) && !self.done())
      self.wake.wait(lock, [&] { return self.woken; });
    self.unlink();
    if (waiters_.empty())
      lock_.clear(progress_lock::parked);
  }

  progress_lock& lock_;
  std::mutex mutex_;
  linked_list<waiter> waiters_;
};

} // namespace tutti::detail
