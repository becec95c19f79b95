#pragma once

#include "interface.hpp"

#include <filesystem>

#include <netinet/in.h>
#include <sys/socket.h>

// Without an adapter, the plug-in runs on the reference library's UDP transport. That has faults,
// and these are the ways round them.

namespace tutti::plugin::portals::reference_library {

// Data of between about 900 and 1,650 bytes is never sent, although the operation succeeds.
inline constexpr std::size_t longest_inline = 512;
inline constexpr std::size_t shortest_attached = 2048;

// An operation of more than one datagram is put together wrongly, and a get that is not inline
// ignores its remote offset. So registered memory has an entry for each stripe, and a get reads a
// stripe from its start.
inline constexpr std::size_t stripe = 32 << 10;

// A datagram that finds the receiver's socket full is lost for good.
inline constexpr int operations_for_a_peer = 8;

inline void enlarge_socket(const network_interface& of) {
  std::error_code unreadable;
  for (const auto& each : std::filesystem::directory_iterator{"/proc/self/fd", unreadable}) {
    const int fd = std::stoi(each.path().filename());
    sockaddr_in own{};
    int type = 0;
    socklen_t size = sizeof own;
    socklen_t type_size = sizeof type;
    if (::getsockname(fd, reinterpret_cast<sockaddr*>(&own), &size) == 0 &&
        own.sin_family == AF_INET && ntohs(own.sin_port) == of.id.phys.pid &&
        ::getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &type_size) == 0 && type == SOCK_DGRAM) {
      constexpr int wanted = 4 << 20;
      ::setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &wanted, sizeof wanted);
    }
  }
}

} // namespace tutti::plugin::portals::reference_library
