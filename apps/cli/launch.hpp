#pragma once

#include "apps/cli/job.hpp"

#include <csignal>
#include <functional>

#include <sys/types.h>

namespace tutti::cli {

/// Runs `what` to its end, and returns the status to exit with. It forks and takes over the
/// process's signals, so the caller has one thread and exits afterwards.
int launch(job what);

/// The same for any `work` that starts processes. It runs in a child that adopts orphans, is woken
/// by SIGCHLD if `front` dies, and has the `served` signals blocked.
int guard(const std::function<int(pid_t front, const sigset_t& served)>& work);

} // namespace tutti::cli
