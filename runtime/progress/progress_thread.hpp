#pragma once

#include "runtime/progress/driver.hpp"

#include <thread>

namespace tutti::detail {

/// The background thread that steps the poller while the application does not.
class driver::progress_thread {
public:
  /// Throws `std::system_error` if there is no thread to be had.
  progress_thread(driver& owner, std::vector<int> cpus);
  ~progress_thread();

private:
  void run();
  /// Sleeps, and checks now and then, until the application has stopped polling.
  void wait_for_idle_application();
  /// Polls until the application does so again.
  void poll_in_background();
  bool try_acquire();
  /// Whether this thread should leave the polling to another, or end.
  bool should_stop_polling() const;

  driver& owner_;
  std::atomic<bool> stopping_{false};
  unsigned polls_seen_ = 0;
  std::thread thread_;
};

} // namespace tutti::detail
