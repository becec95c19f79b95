// The launcher is two processes, because one that is killed cannot clean up. The front, which the
// user started, only passes signals on. Its child, the supervisor, runs the job. Each ends the job
// if the other dies.

#include "apps/cli/launch.hpp"

#include "apps/cli/processes.hpp"
#include "apps/cli/supervisor.hpp"
#include "runtime/base/os.hpp"

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

namespace tutti::cli {
namespace {

/// Otherwise one of our pipes would be taken for a standard stream that the caller left closed.
void open_standard_streams() {
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd)
    if (::fcntl(fd, F_GETFD) < 0)
      ::open("/dev/null", O_RDWR);
}

/// Blocks the signals that the launcher serves, so that they queue, and returns them.
sigset_t take_over_signals() {
  sigset_t served;
  ::sigemptyset(&served);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCHLD}) {
    struct sigaction inherited{};
    ::sigaction(number, nullptr, &inherited);
    if (number == SIGHUP && inherited.sa_handler == SIG_IGN) // Under nohup.
      continue;
    ::sigaddset(&served, number);
    ::sigprocmask(SIG_BLOCK, &served, nullptr);
    ::signal(number, SIG_DFL);
  }
  ::signal(SIGPIPE, SIG_IGN);
  return served;
}

/// Stops as Ctrl-Z asks, and returns once continued.
void suspend() {
  sigset_t stop;
  ::sigemptyset(&stop);
  ::sigaddset(&stop, SIGTSTP);
  ::raise(SIGTSTP);
  ::sigprocmask(SIG_UNBLOCK, &stop, nullptr);
  ::sigprocmask(SIG_BLOCK, &stop, nullptr);
}

/// Passes signals to the supervisor until it ends.
ending relay_signals(pid_t supervisor, const sigset_t& served) {
  for (;;) {
    const int number = ::sigwaitinfo(&served, nullptr);
    if (number == SIGCHLD) {
      int status = 0;
      while (const pid_t ended = ::waitpid(-1, &status, WNOHANG))
        if (ended == supervisor || ended < 0)
          return ending{status};
    } else if (number > 0) {
      ::kill(supervisor, number);
      if (number == SIGTSTP) {
        suspend();
        ::kill(supervisor, SIGCONT);
      }
    }
  }
}

} // namespace

int launch(job what) {
  what.to_terminal = ::isatty(STDOUT_FILENO) != 0;
  return guard([&](pid_t front, const sigset_t& served) { return supervise(what, front, served); });
}

int guard(const std::function<int(pid_t, const sigset_t&)>& work) {
  open_standard_streams();
  const sigset_t served = take_over_signals();
  // A shell leaves us such children for `tutti run ... > >(tee log)`.
  const auto strangers = children();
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
    sigset_t with_continue = served;
    ::sigaddset(&with_continue, SIGCONT);
    ::sigprocmask(SIG_BLOCK, &with_continue, nullptr);
    adopt_orphans();
    // Any signal that wakes it will do, since it looks who its parent is before every wait.
    ::prctl(PR_SET_PDEATHSIG, SIGCHLD);
    ::_exit(work(front, with_continue));
  }

  const ending end = relay_signals(supervisor, served);
  if (end.signal() != 0) {
    kill_descendants(strangers);
    std::fprintf(stderr, "tutti: the job's supervisor %s\n", end.describe().c_str());
  }
  return end.status();
}

} // namespace tutti::cli
