#pragma once

#include "runtime/progress/driver.hpp"

namespace tutti::detail {

/// Has a host's event loop do the progress thread's job. Between two steps the host is the poller's
/// sleeper, with that thread's wake-up descriptor, so whoever would wake the thread wakes the host.
class driver::host_loop {
public:
  explicit host_loop(driver& owner) : owner_(owner) {}

  result<int> descriptor();
  time_point step();

private:
  bool take_progress_lock();
  void heed_poller(bool heed);

  driver& owner_;
  /// An epoll set of the wake-up descriptor and the poller's descriptor. Made when first asked for.
  unique_fd both_;
  bool heeds_poller_ = true;
};

} // namespace tutti::detail
