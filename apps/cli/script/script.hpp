#pragma once

#include <string>
#include <vector>

namespace tutti::cli::script {

struct options {
  std::vector<std::string> files;
  /// Where to write a report, if anywhere.
  std::string junit;
  int repeat = 1;
  bool verbose = false;
};

/// Runs the scenarios, and returns the status to exit with. It forks and takes over the process's
/// signals, so the caller has one thread and exits afterwards.
int run_scenarios(const options& given);

} // namespace tutti::cli::script
