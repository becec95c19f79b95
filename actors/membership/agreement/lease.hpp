#pragma once

#include "actors/membership/agreement/actor_timer.hpp"

#include <atomic>

namespace tutti::detail {

/// This member's lease: until it ends, no majority removes the member. The `leader` grants leases,
/// each `voter` promises to respect them, and `views` renews this one at each grant. A process that
/// has started, resumed or been held up gets a grace period in which to obtain one.
class member_lease {
public:
  /// `on_deadline` runs when both the lease and the grace period are over, and only if `timed`.
  member_lease(actor_timer::mailbox& owner, poller& loop, bool timed, time_point end,
               time_point grace_end, std::function<void()> on_deadline)
      : loop_(loop), timed_(timed), end_(end), grace_end_(grace_end),
        timer_(owner, loop, std::move(on_deadline)) {}

  /// Any thread may call it.
  duration left() const {
    return std::max(end_.load(std::memory_order_relaxed) - loop_.now(), duration::zero());
  }

  bool held() const { return left() > duration::zero(); }
  time_point deadline() const { return std::max(end_.load(), grace_end_); }

  void renew(time_point end, bool ends_grace) {
    if (ends_grace)
      grace_end_ = {};
    end_ = std::max(end, end_.load());
    start_timer();
  }

  void allow_grace(time_point end) {
    grace_end_ = end;
    start_timer();
  }

  void give_up() {
    end_ = time_point{};
    timer_.stop();
  }

  void start_timer() {
    if (timed_)
      timer_.start(std::max(deadline() - loop_.now(), duration::zero()));
  }

  void check_again_in(duration delay) { timer_.start(delay); }

private:
  poller& loop_;
  bool timed_;
  std::atomic<time_point> end_;
  time_point grace_end_;
  actor_timer timer_;
};

} // namespace tutti::detail
