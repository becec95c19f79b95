#pragma once

#include "apps/cli/process/children.hpp"
#include "runtime/base/os.hpp"

#include <algorithm>
#include <chrono>
#include <csignal>
#include <initializer_list>
#include <optional>
#include <vector>

#include <poll.h>

namespace tutti::cli {

/// Blocks `numbers`, so that they queue for an event loop, and returns them. Under nohup, SIGHUP is
/// left out and stays ignored. SIGPIPE is ignored from now on. Call it before any thread starts.
sigset_t take_over_signals(std::initializer_list<int> numbers);

struct signal_event {
  int number;
  /// For SIGCHLD: what became of our children. Those that have ended are reaped.
  std::vector<child_event> children;
};

/// Waits for descriptors, deadlines, signals and children. In each turn, the parts of a command say
/// what they `watch`, the owner calls `wait`, and the parts look at their events. One thread uses
/// it.
class event_loop {
public:
  using time_point = std::chrono::steady_clock::time_point;

  /// The slot of a descriptor that was not watched in this turn.
  static constexpr std::size_t unwatched = -1;

  /// A loop that takes no signals.
  event_loop() = default;

  /// `signals` must be blocked. With WUNTRACED and WCONTINUED in `wait_flags`, children that stop
  /// or continue are reported too.
  explicit event_loop(const sigset_t& signals, int wait_flags = 0);

  /// If this is false after construction, `errno` has the cause.
  bool takes_signals() const { return bool{signals_}; }

  /// Adds a descriptor to the next `wait`, and returns its slot for `events_at`. -1 has no events.
  std::size_t watch(int fd, int events);

  /// Ends the next `wait` by `when` at the latest.
  void wake_at(time_point when) { deadline_ = std::min(deadline_, when); }

  void wait();

  /// The `poll` events that the last `wait` found.
  int events_at(std::size_t slot) const { return slot < found_.size() ? found_[slot].revents : 0; }

  /// The next signal that has come, if any. It never blocks.
  std::optional<signal_event> next_signal();

private:
  detail::unique_fd signals_;
  int wait_flags_ = 0;
  std::vector<pollfd> watched_;
  std::vector<pollfd> found_;
  time_point deadline_ = time_point::max();
};

} // namespace tutti::cli
