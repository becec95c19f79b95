#pragma once

// The two ways for a thread to wait outside a poller: for a descriptor, or by trying again.

#include "runtime/base/clock.hpp"

#include <algorithm>
#include <optional>
#include <thread>

#include <poll.h>

namespace tutti::detail {

/// Waits for the `POLL*` `events` on `fd`, through any signals. False if `limit` passed first.
inline bool becomes_ready(int fd, short events, duration limit) {
  using namespace std::chrono;
  const auto start = steady_clock::now();
  for (;;) {
    const auto left = std::clamp<nanoseconds>(limit - (steady_clock::now() - start), 0s, 1h);
    pollfd watched{fd, events, 0};
    if (::poll(&watched, 1, static_cast<int>(ceil<milliseconds>(left).count())) > 0)
      return true;
    if (left == 0s)
      return false;
  }
}

/// Yields the CPU at the time `start`. Returns when it came back, if that took so much longer than
/// a system call that another thread must have run.
inline std::optional<time_point> yield_to_others(time_point start) {
  std::this_thread::yield();
  const auto back = std::chrono::steady_clock::now();
  return back - start >= std::chrono::nanoseconds{1500} ? std::optional{back} : std::nullopt;
}

/// Paces a loop that waits for something that nothing signals. It yields for `yield_time`. Then it
/// sleeps for an eighth of the time waited so far, up to `longest_sleep`.
class backoff {
public:
  constexpr backoff(duration yield_time, duration longest_sleep)
      : yield_time_(yield_time), longest_sleep_(longest_sleep) {}

  /// Counts from its first call, so a loop that never has to wait never reads the clock.
  duration waited() {
    const auto now = std::chrono::steady_clock::now();
    start_ = std::min(start_, now);
    return now - start_;
  }

  void pause() {
    if (const duration so_far = waited(); so_far < yield_time_)
      std::this_thread::yield();
    else
      std::this_thread::sleep_for(std::min(so_far / 8, longest_sleep_));
  }

private:
  duration yield_time_;
  duration longest_sleep_;
  time_point start_ = time_point::max();
};

/// For a lock that is mostly held for one step of a poller.
inline constexpr backoff lock_backoff{std::chrono::microseconds{200},
                                      std::chrono::microseconds{50}};

} // namespace tutti::detail
