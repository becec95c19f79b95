#pragma once

#include "poller.hpp"

namespace tutti::detail {

/// Accepts the connections of a listening socket.
class listener {
public:
  listener(poller& owner, unique_fd socket, std::function<void(unique_fd)> on_connection);

private:
  void accept_some();

  poller& owner_;
  watch socket_;
  timer pause_;
  std::function<void(unique_fd)> on_connection_;
};

/// A non-blocking stream socket that a child process does not inherit.
unique_fd stream_socket(int family);

} // namespace tutti::detail
