#pragma once

#include "runtime/base/os.hpp"

#include <fcntl.h>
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

inline detail::unique_fd non_blocking(detail::unique_fd file) {
  ::fcntl(file.get(), F_SETFL, ::fcntl(file.get(), F_GETFL) | O_NONBLOCK);
  return file;
}

} // namespace tutti::cli
