#pragma once

#include <csignal>

#include <pthread.h>

namespace tutti::detail {

/// Blocks all signals on this thread while it lives. Threads started meanwhile inherit that mask,
/// and so leave signals to the application's own threads.
class signals_blocked {
public:
  signals_blocked() {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  ~signals_blocked() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

private:
  sigset_t before_{};
};

} // namespace tutti::detail
