#pragma once

#include "runtime/progress/driver.hpp"

#include <array>

#include <poll.h>
#include <sys/eventfd.h>

namespace tutti::detail {

/// An eventfd with which any thread wakes one that sleeps on descriptors. A notification that comes
/// before the sleep is not lost.
class driver::wakeup_fd {
public:
  bool is_open() const { return static_cast<bool>(fd_); }

  int descriptor() const { return fd_.get(); }

  void notify() { ::eventfd_write(fd_.get(), 1); }

  void drain() {
    eventfd_t count = 0;
    ::eventfd_read(fd_.get(), &count);
  }

  /// Sleeps until `notify` is called, `also` is readable or `limit` has passed. It may return
  /// early.
  void sleep(duration limit = duration::max(), int also = -1) {
    std::array<pollfd, 2> fds{
        {{.fd = fd_.get(), .events = POLLIN}, {.fd = also, .events = POLLIN}}};
    sleep(limit, fds);
  }

  /// The same for any number of descriptors, of which the first must be `descriptor()`.
  void sleep(duration limit, std::span<pollfd> fds) {
    const auto seconds = std::chrono::floor<std::chrono::seconds>(limit);
    const timespec timeout{seconds.count(), (limit - seconds).count()};
    ::ppoll(fds.data(), fds.size(), limit == duration::max() ? nullptr : &timeout, nullptr);
    if (fds[0].revents != 0)
      drain();
  }

private:
  unique_fd fd_{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
};

} // namespace tutti::detail
