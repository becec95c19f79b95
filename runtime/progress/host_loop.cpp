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
  if (!both_) {
    unique_fd made{::epoll_create1(EPOLL_CLOEXEC)};
    epoll_event readable{.events = EPOLLIN};
    for (const int each : {owner_.progress_wakeup_fd_->descriptor(), owner_.poller_.descriptor()})
      if (!made || ::epoll_ctl(made.get(), EPOLL_CTL_ADD, each, &readable) != 0)
        return os_failure("make the node's descriptor");
    both_ = std::move(made);
    // Nothing is armed before the first step.
    owner_.progress_wakeup_fd_->ring();
  }
  return both_.get();
}

time_point driver::host_loop::step() {
  wakeup_fd& alarm = *owner_.progress_wakeup_fd_;
  alarm.silence();
  if (!take_progress_lock())
    return time_point::max();
  heed_poller(true);
  owner_.forget_sleeper();
  // A step that finds nothing has seen every descriptor quiet, so the next event makes an edge.
  bool worked = true;
  for (int i = 0; worked && i < steps_for_one_call; ++i) {
    owner_.poller_.look_around_soon();
    worked = owner_.step();
  }
  const auto until = owner_.poller_.next_timer();
  owner_.sleeper_ = {.alarm = &alarm, .until = until, .rung = worked};
  if (worked)
    alarm.ring();
  // This arms the poller, and rings if it cannot.
  owner_.let_go(progress_lock::held);
  return until;
}

/// If it fails, the wake-up descriptor rings when it is worth trying again.
bool driver::host_loop::take_progress_lock() {
  progress_lock& shared = owner_.progress_lock_;
  while (!shared.try_set(progress_lock::held, progress_lock::held | progress_lock::driven)) {
    const auto seen = shared.peek();
    if ((seen & progress_lock::driven) == 0) {
      owner_.submit({[](void* alarm) { static_cast<wakeup_fd*>(alarm)->ring(); },
                     owner_.progress_wakeup_fd_.get()});
      return false;
    }
    // A waiter sees to the sockets and the timers until it leaves.
    if (shared.try_replace(seen, seen | progress_lock::dormant)) {
      heed_poller(false);
      return false;
    }
  }
  return true;
}

void driver::host_loop::heed_poller(bool heed) {
  if (both_ && std::exchange(heeds_poller_, heed) != heed) {
    epoll_event interest{.events = heed ? EPOLLIN : 0U};
    ::epoll_ctl(both_.get(), EPOLL_CTL_MOD, owner_.poller_.descriptor(), &interest);
  }
}

} // namespace tutti::detail
