#pragma once

#include "apps/cli/script/outcome.hpp"
#include "apps/cli/script/scenario.hpp"
#include "runtime/base/os.hpp"

#include <functional>

namespace tutti::cli::script {

/// Where a run finds itself.
struct surroundings {
  /// Readable once the run must end.
  int lifeline;
  /// Whether it has processes, mounts and host names of its own, besides the network.
  bool sealed;
};

/// Runs scenarios in a child process with namespaces of its own. They have no names, so the kernel
/// removes them with their last process. The child is the first of a PID namespace, whose end kills
/// all the others; where /proc cannot be mounted for that, it kills them itself.
class enclosure {
public:
  /// Takes over the process's signals and standard input.
  enclosure();

  /// Returns once no process of the run is left.
  outcome run(const scenario& plan, const std::function<outcome(surroundings)>& body);

  /// The signal that has told us to end, or 0.
  int interruption();

private:
  /// Nothing if it could not be sealed.
  std::optional<outcome> attempt(const scenario& plan,
                                 const std::function<outcome(surroundings)>& body);

  /// All that the child writes, unless it takes much too long.
  std::optional<std::string> hear_out(int lifeline, duration timeout);

  detail::unique_fd signals_;
  int interruption_ = 0;
  bool seal_ = true;
  /// Children that a shell has left us.
  std::vector<pid_t> strangers_;
};

} // namespace tutti::cli::script
