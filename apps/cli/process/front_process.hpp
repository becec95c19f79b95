#pragma once

// A launcher is two processes, because one that is killed cannot clean up. The front process, which
// the user started, only passes signals on. Its child, the supervisor, runs the job. Each ends the
// job if the other dies.

#include <csignal>
#include <functional>

#include <sys/types.h>

namespace tutti::cli {

/// Becomes the front process, runs `supervise` in a child, and returns the status to exit with. The
/// child adopts orphans, has `signals` blocked, and gets SIGCHLD if `front` dies. The caller must
/// have only one thread, and exit afterwards.
int run_behind_front_process(
    const std::function<int(pid_t front, const sigset_t& signals)>& supervise);

} // namespace tutti::cli
