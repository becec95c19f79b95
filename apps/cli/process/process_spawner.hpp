#pragma once

#include <tl/expected.hpp>

#include <string>
#include <vector>

#include <sys/resource.h>
#include <sys/types.h>

namespace tutti::cli {

/// All that a new process is given.
struct spawn_options {
  std::vector<std::string> command;
  /// NAME=VALUE is added to our own environment, and a bare NAME is removed from it.
  std::vector<std::string> variables;
  /// The standard streams. If `in` is -1, the process reads /dev/null.
  int in = -1;
  int out = -1;
  int err = -1;
  /// Further descriptors, which keep their numbers.
  std::vector<int> inherited;
  /// The CPUs to run on. If it is empty, the process gets all of ours.
  std::vector<int> cpus;
};

struct spawn_failure {
  /// As in a shell: 127 if the program is missing, and 126 if it cannot be executed.
  int status;
  std::string message;
};

/// Starts processes, each in a process group of its own. They are killed if the calling thread
/// ends.
class process_spawner {
public:
  /// Raises our limit on descriptors as far as it goes. Children get the original one.
  process_spawner();

  rlim_t descriptor_limit() const { return descriptors_.rlim_max; }

  /// Returns once the program runs. A failure's message is the bare cause.
  tl::expected<pid_t, spawn_failure> spawn(spawn_options what) const;

private:
  /// In the child: sets up all that the program inherits. Leaves a failure's cause in `errno`.
  bool prepare(const spawn_options& what) const;

  pid_t parent_;
  rlimit descriptors_{};
};

} // namespace tutti::cli
