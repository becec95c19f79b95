#pragma once

#include "runtime/progress/driver.hpp"

#include <thread>

namespace tutti::detail {

/// Drives the poller while the application does not, and keeps out of the way while it does.
class driver::progress_thread {
public:
  /// Throws `std::system_error` if there is no thread to be had.
  progress_thread(driver& owner, std::vector<int> cpus);
  ~progress_thread();

private:
  void run();
  void stand_by();
  void serve();
  bool take_progress_lock();
  bool unwanted() const;

  driver& owner_;
  std::atomic<bool> stopping_{false};
  unsigned visits_seen_ = 0;
  std::thread thread_;
};

} // namespace tutti::detail
