#pragma once

#include "apps/cli/process/event_loop.hpp"
#include "apps/cli/script/scenario/outcome.hpp"
#include "apps/cli/script/scenario/scenario.hpp"

#include <functional>

namespace tutti::cli::script {

/// What the sandbox tells the code that runs inside it.
struct sandbox_context {
  /// Becomes readable when the run must end.
  int control_socket;
  /// Whether the run has PID, mount and UTS namespaces of its own, besides the network namespace.
  bool isolated;
};

/// Runs scenarios in a child process with namespaces of its own. They have no names, so the kernel
/// removes them with their last process. The child is the first of a PID namespace, whose end kills
/// all the others; where /proc cannot be mounted for that, it kills them itself.
class sandbox {
public:
  /// Takes over the process's signals and standard input.
  sandbox();

  /// Returns once no process of the run is left.
  outcome run(const scenario& plan, const std::function<outcome(sandbox_context)>& body);

  /// The signal that has told us to end, or 0.
  int interruption();

private:
  /// Returns nothing if the run could not be isolated.
  std::optional<outcome> attempt(const scenario& plan,
                                 const std::function<outcome(sandbox_context)>& body);

  /// Reads all that the child writes. Returns nothing if that takes much longer than `timeout`.
  std::optional<std::string> read_report(detail::unique_fd& control_socket, duration timeout);

  event_loop loop_;
  int interruption_ = 0;
  bool isolate_ = true;
  /// Children that a shell has left us.
  std::vector<pid_t> inherited_children_;
};

} // namespace tutti::cli::script
