#pragma once

#include <string>
#include <vector>

namespace tutti::cli {

/// What becomes of a job when one of its ranks fails.
enum class failure_policy { abort, carry_on, restart };

/// What to launch.
struct job {
  int size = 1;
  /// Whether each line of output begins with its rank.
  bool label = false;
  failure_policy on_failure = failure_policy::abort;
  /// How often each rank may be started again.
  int max_restarts = 3;
  /// The program and its arguments.
  std::vector<std::string> command;
};

} // namespace tutti::cli
