#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

namespace tutti::test {

/// Resets each TCP connection of this process, as both ends see it, and returns how many it had.
inline int reset_own_connections() {
  int count = 0;
  for (int fd = 3; fd < 256; ++fd) {
    sockaddr_storage peer{};
    socklen_t size = sizeof peer;
    const sockaddr nowhere{.sa_family = AF_UNSPEC};
    if (::getpeername(fd, reinterpret_cast<sockaddr*>(&peer), &size) == 0 &&
        (peer.ss_family == AF_INET || peer.ss_family == AF_INET6) &&
        ::connect(fd, &nowhere, sizeof nowhere) == 0)
      ++count;
  }
  return count;
}

} // namespace tutti::test
