#pragma once

#include "runtime/base/os.hpp"

#include <string_view>

#include <sys/socket.h>

// Sends and receives a packet together with a descriptor (SCM_RIGHTS) on a Unix socket. Neither
// call blocks or raises a signal.

namespace tutti::detail {

/// `to` is for a socket that is not connected. A `second` descriptor goes in the same packet.
/// Leaves a failure's cause in `errno`.
bool send_with_descriptor(int socket, std::string_view packet, int passed,
                          const sockaddr* to = nullptr, socklen_t to_size = 0, int second = -1);

struct packet_with_descriptor {
  std::string_view bytes;
  /// Empty if there was no packet yet, or one that was too long or came without a descriptor.
  unique_fd passed;
  /// Whether the other end has been closed.
  bool ended = false;
  /// Whether a descriptor was passed, but this process had no number left for it.
  bool truncated = false;
};

/// A second descriptor is put in `second`, or else never opened.
packet_with_descriptor receive_with_descriptor(int socket, std::span<char> buffer,
                                               unique_fd* second = nullptr);

} // namespace tutti::detail
