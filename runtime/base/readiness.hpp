#pragma once

#include <algorithm>
#include <chrono>

#include <poll.h>

namespace tutti::detail {

/// Whether `fd` became ready within `limit`.
inline bool becomes_ready(int fd, short events, std::chrono::nanoseconds limit) {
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

} // namespace tutti::detail
