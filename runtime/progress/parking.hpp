#pragma once

#include "runtime/progress/driver.hpp"

#include <condition_variable>
#include <mutex>

namespace tutti::detail {

/// Where threads wait while another one drives.
class driver::parking {
public:
  explicit parking(progress_lock& shared) : progress_lock_(shared) {}

  /// Sleeps until `done`, or until this thread should try to drive.
  void park(condition done) {
    std::unique_lock lock{mutex_};
    waiter self{done};
    waiters_.push_back(self);
    // `attention` makes the holder check `done` again, in case it has just made it true.
    const auto seen = progress_lock_.set(progress_lock::parked | progress_lock::attention);
    if ((seen & (progress_lock::driven | progress_lock::relieved)) != 0 && !done())
      self.wake.wait(lock, [&] { return self.woken; });
    self.unlink();
    if (waiters_.empty())
      progress_lock_.clear(progress_lock::parked);
  }

  void wake_finished() {
    const std::lock_guard lock{mutex_};
    for (waiter& each : waiters_)
      if (!each.woken && each.done())
        each.rouse();
  }

  void wake_successor() {
    const std::lock_guard lock{mutex_};
    for (waiter& each : waiters_) {
      if (!each.woken) {
        each.rouse();
        return;
      }
    }
  }

private:
  struct waiter : list_member {
    explicit waiter(condition awaited) : done(awaited) {}

    void rouse() {
      woken = true;
      wake.notify_one();
    }

    condition done;
    std::condition_variable wake;
    bool woken = false;
  };

  progress_lock& progress_lock_;
  std::mutex mutex_;
  linked_list<waiter> waiters_;
};

} // namespace tutti::detail
