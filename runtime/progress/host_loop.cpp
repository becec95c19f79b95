#include "runtime/progress/host_loop.hpp"

#include "runtime/base/failure.hpp"
#include "runtime/progress/wakeup_fd.hpp"

#include <sys/epoll.h>

namespace tutti::detail {

namespace {

// Enough for a message and its answer, and few enough that the host's other work is not held up.
constexpr int steps_for_one_call = 8;

} // namespace

result<int> driver::host_descriptor() {
  if (progress_)
    return failure(errc::invalid_setting, "get the node's descriptor",
                   "the setting background_progress must be false");
  if (!host_)
    host_ = std::make_unique<host_loop>(*this);
  return host_->descriptor();
}

time_point driver::step_for_host() {
  if (inherited_)
    return time_point::max();
  if (progress_) {
    try_step();
    return time_point::max();
  }
  if (!host_)
    host_ = std::make_unique<host_loop>(*this);
  return host_->step();
}

result<int> driver::host_loop::descriptor() {
  if (!epoll_) {
    unique_fd made{::epoll_create1(EPOLL_CLOEXEC)};
    epoll_event readable{.events = EPOLLIN};
    for (const int each : {owner_.progress_wakeup_->descriptor(), owner_.poller_.descriptor()})
      if (!made || ::epoll_ctl(made.get(), EPOLL_CTL_ADD, each, &readable) != 0)
        return os_failure("make the node's descriptor");
    epoll_ = std::move(made);
    // Nothing is armed before the first step.
    owner_.progress_wakeup_->notify();
  }
  return epoll_.get();
}

time_point driver::host_loop::step() {
  wakeup_fd& wakeup = *owner_.progress_wakeup_;
  wakeup.drain();
  if (!try_acquire())
    return time_point::max();
  watch_poller(true);
  // A step that finds nothing has seen every descriptor quiet, so the next event makes an edge.
  const bool worked = owner_.step_briefly(steps_for_one_call, wakeup);
  const auto until = owner_.sleeper_.until;
  if (worked)
    wakeup.notify();
  // Releasing the lock arms the poller, or notifies the sleeper if there is work.
  owner_.release(progress_lock::held);
  return until;
}

/// After a failure, the wake-up descriptor is notified when it is worth trying again.
bool driver::host_loop::try_acquire() {
  progress_lock& lock = owner_.lock_;
  while (!lock.try_set(progress_lock::held, progress_lock::held | progress_lock::driven)) {
    const auto seen = lock.peek();
    if ((seen & progress_lock::driven) == 0) {
      owner_.submit({[](void* wakeup) { static_cast<wakeup_fd*>(wakeup)->notify(); },
                     owner_.progress_wakeup_.get()});
      return false;
    }
    // A waiter sees to the sockets and the timers until it leaves.
    if (lock.try_replace(seen, seen | progress_lock::dormant)) {
      watch_poller(false);
      return false;
    }
  }
  return true;
}

void driver::host_loop::watch_poller(bool wanted) {
  if (epoll_ && std::exchange(watches_poller_, wanted) != wanted) {
    epoll_event interest{.events = wanted ? EPOLLIN : 0U};
    ::epoll_ctl(epoll_.get(), EPOLL_CTL_MOD, owner_.poller_.descriptor(), &interest);
  }
}

} // namespace tutti::detail
