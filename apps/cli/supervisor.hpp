#pragma once

#include "apps/cli/job.hpp"

#include <csignal>

#include <sys/types.h>

namespace tutti::cli {

/// Starts the ranks, serves them until no process of the job is left, and returns the status to
/// exit with. `served` are the signals to act on, which are blocked. If `front`, our parent, dies,
/// the job is killed at once.
int supervise(const job& what, pid_t front, const sigset_t& served);

} // namespace tutti::cli
