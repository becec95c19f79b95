#pragma once

#include "runtime/base/os.hpp"
#include "support/child_process.hpp"

#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

namespace tutti::test {

/// The command that runs `script` as each of `size` ranks.
inline std::vector<std::string> ranks(int size, const std::string& script,
                                      std::vector<std::string> options = {}) {
  options.insert(options.begin(), {tutti_command, "run", "-n", std::to_string(size)});
  options.insert(options.end(), {"sh", "-c", script});
  return options;
}

/// `command` inside the bash script `frame`, where it is "$@".
inline std::vector<std::string> inside(const std::string& frame, std::vector<std::string> command) {
  command.insert(command.begin(), {"bash", "-o", "pipefail", "-c", frame, "bash"});
  return command;
}

struct scratch_folder {
  scratch_folder() {
    if (::mkdtemp(path.data()) == nullptr)
      throw std::system_error{errno, std::system_category(), path};
  }
  scratch_folder(const scratch_folder&) = delete;
  ~scratch_folder() { std::filesystem::remove_all(path); }

  std::string path = std::filesystem::temp_directory_path() / "tutti-XXXXXX";
};

/// A pipe whose writing end is inherited by the processes that we start, and by theirs.
class inherited_pipe {
public:
  inherited_pipe() {
    int ends[2] = {-1, -1};
    if (::pipe2(ends, O_CLOEXEC) == 0)
      ::fcntl(ends[1], F_SETFD, 0);
    reader_ = detail::unique_fd{ends[0]};
    writer_ = detail::unique_fd{ends[1]};
  }

  /// For `inside`: makes the pipe the command's standard output.
  std::string as_stdout() const { return "exec \"$@\" >&" + std::to_string(writer_.get()); }

  bool becomes_full() const {
    pollfd watched{writer_.get(), POLLOUT, 0};
    for (auto left = default_timeout / std::chrono::milliseconds{1}; left > 0; --left) {
      if (::poll(&watched, 1, 0) == 0)
        return true;
      ::poll(nullptr, 0, 1);
    }
    return false;
  }

  /// Whether every process that inherited the pipe is gone within `timeout`.
  bool holders_are_gone(std::chrono::milliseconds timeout = {}) {
    writer_ = {};
    pollfd watched{reader_.get(), 0, 0};
    return ::poll(&watched, 1, static_cast<int>(timeout.count())) == 1;
  }

private:
  detail::unique_fd reader_;
  detail::unique_fd writer_;
};

} // namespace tutti::test
