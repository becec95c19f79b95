#pragma once

#include "runtime/settings/config.hpp"

#include <chrono>
#include <string>
#include <vector>

namespace tutti::cli {

/// What becomes of a job when one of its ranks fails.
enum class failure_policy { abort, carry_on, restart };

/// A rank's incarnation number has 16 bits.
inline constexpr int most_restarts = 0xffff;

/// The time between a failure and SIGTERM, in which the other ranks can notice it and say what they
/// were doing.
inline constexpr std::chrono::milliseconds settling_time{250};
/// The time between a signal that ends the job and SIGKILL.
inline constexpr std::chrono::seconds grace_period{3};

/// What to launch.
struct job {
  int size = 1;
  /// Whether each line of output begins with its rank.
  bool label = false;
  /// Whether a terminal shows the ranks' standard output.
  bool to_terminal = false;
  failure_policy on_failure = failure_policy::abort;
  /// How often each rank may be started again.
  int max_restarts = 3;
  /// The program and its arguments.
  std::vector<std::string> command;
  detail::binding bind = detail::binding::none;
  /// The file for the ranks' timeline. Empty if there is to be none.
  std::string trace;
  /// Each rank's host. Empty if all run here.
  std::vector<std::string> hosts;
  /// The shell command that runs a program on a host. Empty for ssh.
  std::string remote_shell;
  /// How long a host, or the launcher as a host sees it, may be silent.
  std::chrono::seconds host_timeout{60};
};

} // namespace tutti::cli
