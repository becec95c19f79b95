#pragma once

#include "apps/cli/job.hpp"
#include "runtime/base/os.hpp"

#include <map>

#include <sys/resource.h>
#include <sys/types.h>

namespace tutti::cli {

/// The pipes from which to read what a rank writes.
struct rank_output {
  detail::unique_fd out;
  detail::unique_fd err;
  /// Open only if the job is traced.
  detail::unique_fd trace;
};

/// A running rank, which leads a process group.
struct spawned_rank : rank_output {
  pid_t pid;
};

struct spawn_failure {
  /// As in a shell: 127 if the program is missing, and 126 if it cannot be executed.
  int status;
  std::string message;
};

/// Starts the processes of a job. They are killed if the calling thread ends.
class spawner {
public:
  /// All that a new process is given.
  struct recipe {
    std::vector<std::string> command;
    /// As NAME=VALUE, over our own. A bare NAME is left out.
    std::vector<std::string> variables;
    /// Its standard streams. Without the first, it reads /dev/null.
    int in = -1;
    int out = -1;
    int err = -1;
    /// Further descriptors, which keep their numbers.
    std::vector<int> inherited;
    /// Empty for all of ours.
    std::vector<int> cpus;
  };

  /// Raises our limit on descriptors as far as it goes. Ranks get the original one.
  explicit spawner(const job& what);

  /// Fails if the limit is too low for the whole job.
  result<void> check_descriptor_limit() const;

  /// Returns once the program runs, which is the job's unless there is a `command`. It inherits
  /// `launcher_socket`.
  tl::expected<spawned_rank, spawn_failure>
  spawn(int rank, const detail::unique_fd& launcher_socket,
        const std::vector<std::string>& command = {}) const;

  /// The same for any process. A failure's message is the bare cause.
  tl::expected<pid_t, spawn_failure> spawn(recipe what) const;

private:
  /// In the child: sets up all that the program inherits. Leaves a failure's cause in `errno`.
  bool prepare(const recipe& what) const;

  /// Ranks get the places in the order of their first start, counting round.
  result<std::vector<int>> cpus_of(int rank) const;

  job job_;
  pid_t parent_;
  rlimit descriptors_{};
  result<std::vector<std::vector<int>>> places_;
  mutable std::map<int, std::size_t> turns_;
};

} // namespace tutti::cli
