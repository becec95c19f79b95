#include "actors/core/default_log.hpp"

#include "runtime/base/os.hpp"
#include "runtime/base/signals_blocked.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <mutex>
#include <optional>
#include <vector>

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

namespace tutti::detail {

namespace {

constexpr std::size_t lines_in_a_period = 3;
constexpr std::chrono::minutes length_of_a_period{1};

void write_to_standard_error(std::string_view text) {
  struct stat facts{};
  if (::fstat(STDERR_FILENO, &facts) != 0 ||
      (::fcntl(STDERR_FILENO, F_GETFL) & O_ACCMODE) == O_RDONLY)
    return;
  if (S_ISSOCK(facts.st_mode)) {
    ::send(STDERR_FILENO, text.data(), text.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    return;
  }
  // The host shares the stream's flags, so it is opened once more to make it non-blocking.
  if (S_ISFIFO(facts.st_mode) || S_ISCHR(facts.st_mode))
    if (const unique_fd own{
            ::open("/proc/self/fd/2", O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)})
      return (void)write_without_signals(own.get(), text);
  if (pollfd room{STDERR_FILENO, POLLOUT, 0}; ::poll(&room, 1, 0) == 1 && room.revents == POLLOUT)
    write_without_signals(STDERR_FILENO, text);
}

/// Lets through a few different lines of one kind in a period, and counts the rest.
struct log_rate_limit {
  /// Returns the line to write, which also says how many were left out before it; or nothing.
  std::optional<std::string> admit(const std::string& line) {
    if (const auto now = std::chrono::steady_clock::now(); now >= end) {
      end = now + length_of_a_period;
      written.clear();
    }
    if (written.size() == lines_in_a_period || std::ranges::count(written, line) != 0) {
      ++left_out;
      return std::nullopt;
    }
    written.push_back(line);
    const auto skipped = std::exchange(left_out, 0);
    return skipped == 0 ? line : fmt::format("{} (after {} more of this kind)", line, skipped);
  }

  std::chrono::steady_clock::time_point end = std::chrono::steady_clock::time_point::min();
  std::vector<std::string> written;
  std::uint64_t left_out = 0;
};

} // namespace

int write_without_signals(int fd, std::string_view bytes) {
  const signals_blocked blocked;
  sigset_t pending;
  ::sigpending(&pending);
  const int failed = ::write(fd, bytes.data(), bytes.size()) < 0 ? errno : 0;
  // Take back the signal that the write has raised, unless it was pending before.
  const int raised = failed == EPIPE ? SIGPIPE : SIGXFSZ;
  if ((failed == EPIPE || failed == EFBIG) && ::sigismember(&pending, raised) == 0) {
    sigset_t only;
    ::sigemptyset(&only);
    ::sigaddset(&only, raised);
    const timespec at_once{};
    ::sigtimedwait(&only, nullptr, &at_once);
  }
  return failed;
}

void log_to_standard_error(warning_kind kind, const std::string& line) {
  struct shared_limit {
    std::array<log_rate_limit, static_cast<std::size_t>(warning_kind::other) + 1> by_kind;
    std::mutex guard;
  };
  // Never destroyed, since a node may still run while the program exits.
  static auto& limit = *new shared_limit;
  const std::scoped_lock lock{limit.guard};
  if (const auto admitted = limit.by_kind.at(static_cast<std::size_t>(kind)).admit(line))
    write_to_standard_error(*admitted + '\n');
}

} // namespace tutti::detail
