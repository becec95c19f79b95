#include "host_loop.hpp"

#include "bell.hpp"
#include "failure.hpp"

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
    for (const int each : {owner_.progress_bell_->descriptor(), owner_.poller_.descriptor()})
      if (!made || ::epoll_ctl(made.get(), EPOLL_CTL_ADD, each, &readable) != 0)
        return os_failure("make the node's descriptor");
    both_ = std::move(made);
    // Nothing is armed before the first step.
    owner_.progress_bell_->ring();
  }
  return both_.get();
}

time_point driver::host_loop::step() {
  bell& alarm = *owner_.progress_bell_;
  alarm.silence();
  if (!take_baton())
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
  owner_.let_go(baton::held);
  return until;
}

/// If it fails, the bell rings when it is worth trying again.
bool driver::host_loop::take_baton() {
  baton& shared = owner_.baton_;
  while (!shared.try_set(baton::held, baton::held | baton::driven)) {
    const auto seen = shared.peek();
    if ((seen & baton::driven) == 0) {
      owner_.submit(
          {[](void* alarm) { static_cast<bell*>(alarm)->ring(); }, owner_.progress_bell_.get()});
      return false;
    }
    // A waiter sees to the sockets and the timers until it leaves.
    if (shared.try_replace(seen, seen | baton::dormant)) {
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
