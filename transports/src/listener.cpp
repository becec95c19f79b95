#include "listener.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>

namespace tutti::detail {

namespace {

constexpr int accepts_per_step = 16;
constexpr duration pause_without_descriptors = std::chrono::milliseconds{100};

} // namespace

listener::listener(poller& owner, unique_fd socket, std::function<void(unique_fd)> on_connection)
    : owner_(owner), socket_(owner, std::move(socket), [this](std::uint32_t) { accept_some(); }),
      pause_([this] { socket_.await(EPOLLIN); }), on_connection_(std::move(on_connection)) {
  socket_.await(EPOLLIN);
}

void listener::accept_some() {
  for (int i = 0; i < accepts_per_step; ++i) {
    unique_fd connection{::accept4(socket_.fd(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
    if (connection) {
      on_connection_(std::move(connection));
      continue;
    }
    if (errno != EAGAIN && errno != ECONNABORTED) {
      // The connection stays queued, and would keep the poller awake until it can be taken.
      socket_.await(0);
      owner_.start(pause_, pause_without_descriptors);
    }
    return;
  }
}

unique_fd stream_socket(int family) {
  return unique_fd{::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
}

} // namespace tutti::detail
