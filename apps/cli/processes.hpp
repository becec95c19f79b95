#pragma once

#include <string>
#include <vector>

#include <sys/types.h>

namespace tutti::cli {

/// The status that a shell gives to a process that `signal` killed.
constexpr int status_of_signal(int signal) {
  return 128 + signal;
}

/// How a process ended.
class ending {
public:
  explicit ending(int wait_status) : wait_status_(wait_status) {}

  /// The signal that killed it, or 0.
  int signal() const;

  /// Its exit status, or 128 + the signal.
  int status() const;

  /// Such as "exited with status 3".
  std::string describe() const;

private:
  int wait_status_;
};

/// Makes descendants that lose their parent our children, so that none can slip away.
void adopt_orphans();

/// Whether there is any child, running or not yet reaped.
bool has_children();

std::vector<pid_t> children();

/// Kills and reaps our children, and then theirs as we adopt them, except for those `spared`.
void kill_descendants(const std::vector<pid_t>& spared = {});

} // namespace tutti::cli
