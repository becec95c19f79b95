// Lets the application's own event loop do the progress thread's job. Between two steps that loop
// is the driver's sleeper, with the progress thread's wake-up descriptor, so whatever would wake
// the thread wakes the loop.

#include "runtime/base/failure.hpp"
#include "runtime/progress/driver.hpp"
#include "runtime/progress/wakeup_fd.hpp"

#include <sys/epoll.h>

namespace tutti::detail {

namespace {

// Enough for a message and its answer, and few enough that the host's other work is not held up.
constexpr int steps_for_one_call = 8;

// The host may check its requests after each step, and a worker that polls may end them.
constexpr duration interval_while_lent = std::chrono::milliseconds{1};

} // namespace

result<int> driver::host_descriptor() {
  if (progress_)
    return failure(errc::invalid_setting, "get the node's descriptor",
                   "the setting background_progress must be false");
  if (!host_epoll_) {
    unique_fd made{::epoll_create1(EPOLL_CLOEXEC)};
    epoll_event readable{.events = EPOLLIN};
    for (const int each : {progress_wakeup_->descriptor(), poller_.descriptor()})
      if (!made || ::epoll_ctl(made.get(), EPOLL_CTL_ADD, each, &readable) != 0)
        return os_failure("make the node's descriptor");
    host_epoll_ = std::move(made);
    has_host_ = true;
    // Nothing is armed before the first step.
    progress_wakeup_->notify();
  }
  return host_epoll_.get();
}

time_point driver::step_for_host() {
  if (inherited_)
    return time_point::max();
  if (progress_) {
    try_step();
    return time_point::max();
  }
  wakeup_fd& wakeup = *progress_wakeup_;
  wakeup.drain();
  if (auto seen = background::recalled;
      !background_.compare_exchange_strong(seen, background::own) && seen == background::lent) {
    show_poller_to_host(false);
    return poller_.now() + interval_while_lent;
  }
  if (!try_acquire_for_host())
    return time_point::max();
  show_poller_to_host(true);
  // A step that finds nothing has seen every descriptor quiet, so the next event makes an edge.
  const bool worked = step_briefly(steps_for_one_call, wakeup);
  const auto until = sleeper_.until;
  if (worked)
    wakeup.notify();
  // Releasing the lock arms the poller, or notifies the sleeper if there is work.
  release(progress_lock::held);
  return until;
}

/// After a failure, the wake-up descriptor is notified when it is worth trying again.
bool driver::try_acquire_for_host() {
  while (!lock_.try_set(progress_lock::held, progress_lock::held | progress_lock::driven)) {
    const auto seen = lock_.peek();
    if ((seen & progress_lock::driven) == 0) {
      submit({[](void* wakeup) { static_cast<wakeup_fd*>(wakeup)->notify(); },
              progress_wakeup_.get()});
      return false;
    }
    // A waiter sees to the sockets and the timers until it leaves.
    if (lock_.try_replace(seen, seen | progress_lock::dormant)) {
      show_poller_to_host(false);
      return false;
    }
  }
  return true;
}

void driver::show_poller_to_host(bool wanted) {
  if (host_epoll_ && std::exchange(host_sees_poller_, wanted) != wanted) {
    epoll_event interest{.events = wanted ? EPOLLIN : 0U};
    ::epoll_ctl(host_epoll_.get(), EPOLL_CTL_MOD, poller_.descriptor(), &interest);
  }
}

} // namespace tutti::detail
