#pragma once

#include "runtime/progress/driver.hpp"

#include <array>

#include <poll.h>
#include <sys/eventfd.h>

namespace tutti::detail {

/// Wakes one thread from a sleep on descriptors. A ring that comes early is not lost.
class driver::wakeup_fd {
public:
  bool works() const { return static_cast<bool>(fd_); }

  int descriptor() const { return fd_.get(); }

  void ring() { ::eventfd_write(fd_.get(), 1); }

  void silence() {
    eventfd_t rings = 0;
    ::eventfd_read(fd_.get(), &rings);
  }

  /// Sleeps until the wake-up descriptor rings, `also` is readable or `limit` has passed, or less.
  void sleep(duration limit = duration::max(), int also = -1) {
    std::array<pollfd, 2> fds{
        {{.fd = fd_.get(), .events = POLLIN}, {.fd = also, .events = POLLIN}}};
    sleep(limit, fds);
  }

  /// The same for any number of descriptors, of which the first is the wake-up descriptor's.
  void sleep(duration limit, std::span<pollfd> fds) {
    const auto seconds = std::chrono::floor<std::chrono::seconds>(limit);
    const timespec timeout{seconds.count(), (limit - seconds).count()};
    ::ppoll(fds.data(), fds.size(), limit == duration::max() ? nullptr : &timeout, nullptr);
    if (fds[0].revents != 0)
      silence();
  }

private:
  unique_fd fd_{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
};

} // namespace tutti::detail
