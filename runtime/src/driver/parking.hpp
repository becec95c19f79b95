#pragma once

#include "driver.hpp"

#include <condition_variable>
#include <mutex>

namespace tutti::detail {

/// Where threads wait while another one drives.
class driver::parking {
public:
  explicit parking(baton& shared) : baton_(shared) {}

  /// Sleeps until `done`, or until this thread should try to drive.
  void park(condition done) {
    std::unique_lock lock{mutex_};
    waiter self{done};
    waiters_.push_back(self);
    // `attention` makes the holder check `done` again, in case it has just made it true.
    const auto seen = baton_.set(baton::parked | baton::attention);
    if ((seen & (baton::driven | baton::relieved)) != 0 && !done())
      self.wake.wait(lock, [&] { return self.woken; });
    self.unlink();
    if (waiters_.empty())
      baton_.clear(baton::parked);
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

  baton& baton_;
  std::mutex mutex_;
  linked_list<waiter> waiters_;
};

} // namespace tutti::detail
