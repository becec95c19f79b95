#pragma once

// Opening and reading the pipes and sockets that lead to other processes.

#include "runtime/base/os.hpp"

#include <array>
#include <span>
#include <string_view>

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

namespace tutti::cli {

struct pipe_ends {
  /// Leaves a failure's cause in `errno`.
  bool open() {
    int ends[2];
    if (::pipe2(ends, O_CLOEXEC) != 0)
      return false;
    reader = detail::unique_fd{ends[0]};
    writer = detail::unique_fd{ends[1]};
    return true;
  }

  detail::unique_fd reader;
  detail::unique_fd writer;
};

/// Two connected Unix sockets. On failure both are empty, and `errno` has the cause.
inline std::pair<detail::unique_fd, detail::unique_fd> open_socket_pair(int type) {
  int ends[2] = {-1, -1};
  ::socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends);
  return {detail::unique_fd{ends[0]}, detail::unique_fd{ends[1]}};
}

inline detail::unique_fd non_blocking(detail::unique_fd file) {
  ::fcntl(file.get(), F_SETFL, ::fcntl(file.get(), F_GETFL) | O_NONBLOCK);
  return file;
}

using read_buffer = std::array<char, 64 << 10>;

/// Reads once into `buffer`, and returns what came. At its end or on an error, `file` is closed.
inline std::string_view read_available(detail::unique_fd& file, std::span<char> buffer) {
  const auto got = file ? ::read(file.get(), buffer.data(), buffer.size()) : 0;
  if (got > 0)
    return {buffer.data(), static_cast<std::size_t>(got)};
  if (got == 0 || errno != EAGAIN)
    file = {};
  return {};
}

/// Opens /dev/null for each standard stream that is closed, so that no pipe of ours is taken for
/// it.
inline void open_standard_streams() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd)
    if (::fcntl(fd, F_GETFD) < 0)
      ::open("/dev/null", O_RDWR);
}

} // namespace tutti::cli
