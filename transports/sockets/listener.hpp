#pragma once

#include "runtime/progress/poller.hpp"

#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/socket.h>

namespace tutti::detail {

/// A non-blocking stream socket that a child process does not inherit.
inline unique_fd stream_socket(int family) {
  return unique_fd{::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
}

/// Such a socket that listens at `address`, with IPv6 for IPv4 too. If it is empty, see `errno`.
inline unique_fd listening_socket(const sockaddr* address, socklen_t size) {
  auto socket = stream_socket(address->sa_family);
  const int on = 1;
  const int off = 0;
  const int fd = socket.get();
  // Without the first option, connections that have just ended would hold the port for a minute.
  if (!socket ||
      (address->sa_family != AF_UNIX &&
       ::setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0) ||
      (address->sa_family == AF_INET6 &&
       ::setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off) != 0) ||
      ::bind(fd, address, size) != 0 || ::listen(fd, SOMAXCONN) != 0)
    return {};
  return socket;
}

/// Accepts the connections of a listening socket.
class listener {
public:
  listener(poller& owner, unique_fd socket, std::function<void(unique_fd)> on_connection)
      : owner_(owner), pause_([this] { socket_->await(EPOLLIN); }),
        on_connection_(std::move(on_connection)) {
    ::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&address_), &address_size_);
    listen_on(std::move(socket));
  }

  /// Closes the socket, until `resume` opens one at the same address. Both may be repeated.
  void suspend() {
    if (!socket_)
      return;
    pause_.stop();
    socket_->await(0);
    owner_.dispose(std::move(socket_));
  }

  result<void> resume() {
    if (socket_)
      return {};
    auto socket = listening_socket(reinterpret_cast<sockaddr*>(&address_), address_size_);
    if (!socket)
      return os_failure("listen again at the same address");
    listen_on(std::move(socket));
    return {};
  }

private:
  static constexpr int accepts_per_step = 16;
  static constexpr duration pause_without_descriptors = std::chrono::milliseconds{100};

  void listen_on(unique_fd socket) {
    socket_ = std::make_unique<watch>(owner_, std::move(socket),
                                      [this](std::uint32_t) { accept_some(); });
    socket_->await(EPOLLIN);
  }

  void accept_some() {
    for (int i = 0; i < accepts_per_step; ++i) {
      unique_fd connection{
          ::accept4(socket_->fd(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
      if (connection) {
        on_connection_(std::move(connection));
        continue;
      }
      if (errno != EAGAIN && errno != ECONNABORTED) {
        // The connection stays queued, and would keep the poller awake until it can be taken.
        socket_->await(0);
        owner_.start(pause_, pause_without_descriptors);
      }
      return;
    }
  }

  poller& owner_;
  std::unique_ptr<watch> socket_;
  sockaddr_storage address_{};
  socklen_t address_size_ = sizeof address_;
  timer pause_;
  std::function<void(unique_fd)> on_connection_;
};

} // namespace tutti::detail
