#pragma once

// A launcher is two processes, because one that is killed cannot clean up. The front process, which
// the user started, only passes signals on. Its child, the supervisor, runs the job. Each ends the
// job if the other dies.

#include "apps/cli/process/children.hpp"
#include "apps/cli/process/event_loop.hpp"
#include "apps/cli/process/pipes.hpp"
#include "runtime/base/os.hpp"

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <functional>

#include <sys/prctl.h>
#include <sys/types.h>
#include <unistd.h>

namespace tutti::cli {

/// Stops as Ctrl-Z asks, and returns once continued.
inline void suspend() {
  sigset_t stop;
  ::sigemptyset(&stop);
  ::sigaddset(&stop, SIGTSTP);
  ::raise(SIGTSTP);
  ::sigprocmask(SIG_UNBLOCK, &stop, nullptr);
  ::sigprocmask(SIG_BLOCK, &stop, nullptr);
}

/// Passes signals to the supervisor until it ends.
inline wait_status relay_signals(pid_t supervisor, const sigset_t& signals) {
  for (;;) {
    const int number = ::sigwaitinfo(&signals, nullptr);
    if (number == SIGCHLD) {
      for (const auto& [pid, status] : reap_children())
        if (pid == supervisor)
          return status;
    } else if (number > 0) {
      ::kill(supervisor, number);
      if (number == SIGTSTP) {
        suspend();
        ::kill(supervisor, SIGCONT);
      }
    }
  }
}

/// Becomes the front process, runs `supervise` in a child, and returns the status to exit with. The
/// child adopts orphans, has `signals` blocked, and gets SIGCHLD if `front` dies. The caller must
/// have only one thread, and exit afterwards.
inline int run_behind_front_process(const std::function<int(pid_t, const sigset_t&)>& supervise) {
  open_standard_streams();
  const sigset_t signals =
      take_over_signals({SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCHLD});
  // Children that we already have are not the job's. A shell leaves us one for
  // `tutti run ... > >(tee log)`.
  const auto inherited_children = children();
  adopt_orphans();

  const pid_t front = ::getpid();
  const pid_t supervisor = ::fork();
  if (supervisor < 0) {
    std::fprintf(stderr, "tutti: start the job: %s\n", detail::errno_text().c_str());
    return EXIT_FAILURE;
  }
  if (supervisor == 0) {
    // In a session of its own, the job gets a terminal's signals once, through the front; the
    // supervisor survives a kill of the front's group; and rank 0 may read the terminal without
    // being in its foreground group.
    ::setsid();
    ::prctl(PR_SET_NAME, "tutti-supervise");
    sigset_t with_continue = signals;
    ::sigaddset(&with_continue, SIGCONT);
    ::sigprocmask(SIG_BLOCK, &with_continue, nullptr);
    adopt_orphans();
    // Any signal that wakes the supervisor will do, since it checks its parent before every wait.
    ::prctl(PR_SET_PDEATHSIG, SIGCHLD);
    ::_exit(supervise(front, with_continue));
  }

  const wait_status end = relay_signals(supervisor, signals);
  if (end.signal() != 0) {
    kill_descendants(inherited_children);
    std::fprintf(stderr, "tutti: the job's supervisor %s\n", end.describe().c_str());
  }
  return end.status();
}

} // namespace tutti::cli
