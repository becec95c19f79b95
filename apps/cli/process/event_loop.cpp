#include "apps/cli/process/event_loop.hpp"

#include <climits>

#include <sys/signalfd.h>
#include <unistd.h>

namespace tutti::cli {

sigset_t take_over_signals(std::initializer_list<int> numbers) {
  sigset_t taken;
  ::sigemptyset(&taken);
  for (const int number : numbers) {
    struct sigaction inherited{};
    ::sigaction(number, nullptr, &inherited);
    if (number == SIGHUP && inherited.sa_handler == SIG_IGN)
      continue;
    ::sigaddset(&taken, number);
    ::sigprocmask(SIG_BLOCK, &taken, nullptr);
    ::signal(number, SIG_DFL);
  }
  ::signal(SIGPIPE, SIG_IGN);
  return taken;
}

event_loop::event_loop(const sigset_t& signals, int wait_flags)
    : signals_(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)), wait_flags_(wait_flags) {}

std::size_t event_loop::watch(int fd, int events) {
  watched_.push_back({fd, static_cast<short>(events), 0});
  return watched_.size() - 1;
}

void event_loop::wait() {
  using std::chrono::milliseconds;
  watch(signals_.get(), POLLIN);
  found_.swap(watched_);
  watched_.clear();
  const auto now = std::chrono::steady_clock::now();
  const auto deadline = std::max(now, std::exchange(deadline_, time_point::max()));
  const auto left =
      std::min(std::chrono::ceil<milliseconds>(deadline - now), milliseconds{INT_MAX});
  ::poll(found_.data(), found_.size(),
         deadline == time_point::max() ? -1 : static_cast<int>(left.count()));
}

std::optional<signal_event> event_loop::next_signal() {
  signalfd_siginfo info{};
  if (::read(signals_.get(), &info, sizeof info) <= 0)
    return std::nullopt;
  signal_event event{static_cast<int>(info.ssi_signo), {}};
  if (event.number == SIGCHLD)
    event.children = reap_children(static_cast<pid_t>(info.ssi_pid), wait_flags_);
  return event;
}

} // namespace tutti::cli
