#pragma once

#include "job.hpp"
#include "os.hpp"

#include <sys/resource.h>
#include <sys/types.h>

namespace tutti::cli {

/// A running rank, which leads a process group, and the pipes from which to read its output.
struct spawned_rank {
  pid_t pid;
  detail::unique_fd out;
  detail::unique_fd err;
};

struct spawn_failure {
  /// As in a shell: 127 if the program is missing, and 126 if it cannot be executed.
  int status;
  std::string message;
};

/// Starts the ranks of a job. They are killed if the calling thread ends.
class spawner {
public:
  /// Raises our limit on descriptors as far as it goes. Ranks get the original one.
  explicit spawner(const job& what);

  /// Fails if the limit is too low for the whole job.
  result<void> check_descriptor_limit() const;

  /// Returns once the program runs. It inherits `launcher_socket`.
  tl::expected<spawned_rank, spawn_failure> spawn(int rank,
                                                  const detail::unique_fd& launcher_socket) const;

private:
  /// In the child: sets up all that the program inherits. Leaves a failure's cause in `errno`.
  bool prepare(int rank, int launcher_socket, int out, int err) const;

  job job_;
  pid_t parent_;
  rlimit descriptors_{};
};

} // namespace tutti::cli
