#pragma once

#include "runtime/progress/driver.hpp"
#include "runtime/progress/wakeup_fd.hpp"

namespace tutti::detail {

/// Lets an idle worker of a `worker_pool` do the progress thread's job, so that the thread which
/// finds a message also runs its receiver. The polling stays lent while that worker runs a job, and
/// the pool gives it back if that lasts. An application that polls takes precedence.
///
/// In place of a host's loop, a worker polls only for as long as it would spin, and until a
/// callback comes up that the host must run.
///
/// The pool calls one method at a time, except for `wake`.
class pool_poller {
public:
  pool_poller(driver& owner, std::shared_ptr<worker_pool> pool)
      : owner_(owner), pool_(std::move(pool)), idle_(policy_for(owner)) {}

  // For the driver. After `detach`, no worker uses it any more.
  result<void> attach();
  void detach();

  /// Takes the polling, or keeps it. Fails if the application polls, or if
  /// no callback has made a job since it last did.
  bool claim();
  void give_back() { owner_.recall_polling(driver::background::lent); }

  /// Steps and sleeps until `done`. Returns false if it had to give the polling back.
  bool poll_until(driver::condition done);

  /// Whether the last `poll_until` ever found nothing to do.
  bool has_waited() const { return has_waited_; }

  /// Any thread calls this after it has made `done` true.
  void wake() {
    if (asleep_)
      wakeup_.notify();
  }

private:
  static idle_policy policy_for(const driver& owner);

  bool is_displaced() const;
  bool spin_for_host(driver::condition done);
  void step_down();
  void begin_polling(bool has_slept);

  bool linger() {
    has_waited_ = true;
    return idle_.linger();
  }

  bool acquire(driver::condition done);
  bool sleep(driver::condition done);

  driver& owner_;
  std::shared_ptr<worker_pool> pool_;
  driver::wakeup_fd wakeup_;
  std::atomic<bool> asleep_{false};
  adaptive_idler idle_;
  bool has_waited_ = false;
  unsigned polls_seen_ = 0;
  /// The driver's count of jobs when the polling was last taken from the pool.
  unsigned jobs_seen_ = 0;
  time_point next_event_check_;
};

} // namespace tutti::detail
