#pragma once

// Finding, reaping and killing the children of this process.

#include <string>
#include <vector>

#include <sys/wait.h>

namespace tutti::cli {

/// The status that a shell gives to a process that `signal` killed.
constexpr int status_of_signal(int signal) {
  return 128 + signal;
}

/// What `waitpid` says about a process.
class wait_status {
public:
  explicit wait_status(int raw) : raw_(raw) {}

  bool ended() const { return WIFEXITED(raw_) || WIFSIGNALED(raw_); }
  bool stopped() const { return WIFSTOPPED(raw_); }

  /// The signal that killed the process, or 0.
  int signal() const { return WIFSIGNALED(raw_) ? WTERMSIG(raw_) : 0; }

  /// The exit status, or 128 + the signal.
  int status() const { return signal() != 0 ? status_of_signal(signal()) : WEXITSTATUS(raw_); }

  /// Such as "exited with status 3".
  std::string describe() const;

private:
  int raw_;
};

struct child_event {
  pid_t pid;
  wait_status status;
};

/// Reaps every child that has ended, without blocking. `first` is the one that SIGCHLD named, or 0.
/// It leads the list, since it ended before the others. `wait_flags` are added to those for
/// `waitpid`.
std::vector<child_event> reap_children(pid_t first = 0, int wait_flags = 0);

/// Makes descendants that lose their parent our children, so that none can slip away.
void adopt_orphans();

/// Whether there is any child, running or not yet reaped.
bool has_children();

std::vector<pid_t> children();

/// All the processes that /proc lists, in ascending order.
std::vector<pid_t> all_processes();

/// Kills and reaps our children, and then theirs as we adopt them, except for those `spared`.
void kill_descendants(const std::vector<pid_t>& spared = {});

} // namespace tutti::cli
