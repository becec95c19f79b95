#pragma once

#include <string>
#include <vector>

namespace tutti::cli {

/// What to launch.
struct job {
  int size = 1;
  /// Whether each line of output begins with its rank.
  bool label = false;
  /// The program and its arguments.
  std::vector<std::string> command;
};

} // namespace tutti::cli
