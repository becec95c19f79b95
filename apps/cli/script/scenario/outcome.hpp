#pragma once

#include <stdexcept>
#include <string>

namespace tutti::cli::script {

/// How one run of a scenario went.
struct outcome {
  enum class kind : char { passed = 'p', failed = 'f', not_run = 'n' };

  kind what = kind::passed;
  /// What did not hold, or why it could not run.
  std::string cause;
  /// The timeline, and each rank's last lines.
  std::string evidence;
};

/// Thrown when this machine cannot give what a scenario needs.
struct setup_error : std::runtime_error {
  using runtime_error::runtime_error;
};

} // namespace tutti::cli::script
