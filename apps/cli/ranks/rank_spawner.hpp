#pragma once

#include "apps/cli/process/process_spawner.hpp"
#include "apps/cli/ranks/job.hpp"
#include "runtime/base/os.hpp"

#include <map>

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

/// Starts the ranks of a job on this host, each with its variables, pipes and CPUs.
class rank_spawner : public process_spawner {
public:
  explicit rank_spawner(const job& what);

  /// Fails if the limit on descriptors is too low for the whole job.
  result<void> check_descriptor_limit() const;

  /// Starts `command`, or else the job's program, and returns once it runs. It inherits
  /// `launcher_socket`.
  tl::expected<spawned_rank, spawn_failure>
  spawn_rank(int rank, const detail::unique_fd& launcher_socket,
             const std::vector<std::string>& command = {}) const;

private:
  job job_;
  /// Ranks take these CPU sets round-robin in the order of their first start, and keep them at a
  /// restart.
  result<std::vector<std::vector<int>>> places_;
  mutable std::map<int, std::size_t> turns_;
};

} // namespace tutti::cli
