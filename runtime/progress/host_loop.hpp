#pragma once

#include "runtime/progress/driver.hpp"

namespace tutti::detail {

/// Lets the application's own event loop do the progress thread's job. Between two steps that loop
/// is the driver's sleeper, with the progress thread's wake-up descriptor, so whatever would wake
/// the thread wakes the loop.
class driver::host_loop {
public:
  explicit host_loop(driver& owner) : owner_(owner) {}

  result<int> descriptor();
  time_point step();

private:
  bool try_acquire();
  void watch_poller(bool wanted);

  driver& owner_;
  /// An epoll set of the wake-up descriptor and the poller's descriptor. Made when first asked for.
  unique_fd epoll_;
  bool watches_poller_ = true;
};

} // namespace tutti::detail
