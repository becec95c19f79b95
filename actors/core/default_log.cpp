#include "actors/core/default_log.hpp"

#include "runtime/base/os.hpp"
#include "runtime/base/signals_blocked.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

namespace tutti::detail {

namespace {

constexpr std::size_t lines_in_a_period = 3;
constexpr std::chrono::minutes length_of_a_period{1};

/// Takes back the signal that a failed write has raised. Signals must be blocked.
void discard_signal(int number) {
  sigset_t only;
  ::sigemptyset(&only);
  ::sigaddset(&only, number);
  const timespec at_once{};
  ::sigtimedwait(&only, nullptr, &at_once);
}

void write_without_signals(int fd, std::string_view text) {
  const signals_blocked quiet;
  if (::write(fd, text.data(), text.size()) < 0 && (errno == EPIPE || errno == EFBIG))
    discard_signal(errno == EPIPE ? SIGPIPE : SIGXFSZ);
}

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
      return write_without_signals(own.get(), text);
  if (pollfd room{STDERR_FILENO, POLLOUT, 0}; ::poll(&room, 1, 0) == 1 && room.revents == POLLOUT)
    write_without_signals(STDERR_FILENO, text);
}

} // namespace

std::optional<std::string> flood_limit::admit(warning_kind kind, const std::string& line,
                                              time_point now) {
  period& latest = by_kind_.at(static_cast<std::size_t>(kind));
  if (now >= latest.end) {
    latest.end = now + length_of_a_period;
    latest.written.clear();
  }
  if (latest.written.size() == lines_in_a_period || std::ranges::count(latest.written, line) != 0) {
    ++latest.left_out;
    return std::nullopt;
  }
  latest.written.push_back(line);
  const auto left_out = std::exchange(latest.left_out, 0);
  return left_out == 0 ? line : fmt::format("{} (after {} more of this kind)", line, left_out);
}

void log_to_standard_error(warning_kind kind, const std::string& line) {
  struct shared_limit : flood_limit {
    std::mutex guard;
  };
  // Never destroyed, since a node may still run while the program exits.
  static auto& limit = *new shared_limit;
  const std::scoped_lock lock{limit.guard};
  if (const auto admitted = limit.admit(kind, line, std::chrono::steady_clock::now()))
    write_to_standard_error(*admitted + '\n');
}

} // namespace tutti::detail
