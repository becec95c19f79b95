#pragma once

#include "runtime/progress/poller.hpp"

#include <sys/socket.h>

namespace tutti::detail {

/// Accepts the connections of a listening socket.
class listener {
public:
  listener(poller& owner, unique_fd socket, std::function<void(unique_fd)> on_connection);

  /// Close the socket, and open one at the same address. Both may be repeated.
  void suspend();
  result<void> resume();

private:
  void listen_on(unique_fd socket);
  void accept_some();

  poller& owner_;
  std::unique_ptr<watch> socket_;
  sockaddr_storage address_{};
  socklen_t address_size_ = sizeof address_;
  timer pause_;
  std::function<void(unique_fd)> on_connection_;
};

/// A non-blocking stream socket that a child process does not inherit.
unique_fd stream_socket(int family);

/// Such a socket that listens at `address`, with IPv6 for IPv4 too. If it is empty, see `errno`.
unique_fd listening_socket(const sockaddr* address, socklen_t size);

} // namespace tutti::detail
