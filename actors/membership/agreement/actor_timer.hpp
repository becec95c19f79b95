#pragma once

#include "runtime/progress/poller.hpp"

namespace tutti::detail {

/// A timer whose action runs as a message of the membership actor, in order with its other
/// messages.
class actor_timer {
public:
  struct mailbox {
    virtual ~mailbox() = default;
    /// Posts a message whose handler calls `expire`.
    virtual void post_expiry(actor_timer& fired) = 0;
  };

  actor_timer(mailbox& owner, poller& loop, std::function<void()> action)
      : loop_(loop), action_(std::move(action)),
        alarm_([this, &owner] { owner.post_expiry(*this); }) {}

  void start(duration delay) {
    due_ = loop_.now() + delay;
    loop_.start(alarm_, delay);
  }

  /// Starts it, unless it will fire sooner anyway.
  void start_by(duration delay) {
    if (!due_ || loop_.now() + delay < *due_)
      start(delay);
  }

  void stop() {
    due_.reset();
    alarm_.stop();
  }

  /// Runs the action, unless the timer has been stopped or started again since it fired.
  void expire() {
    if (!due_ || alarm_.is_linked())
      return;
    due_.reset();
    action_();
  }

private:
  poller& loop_;
  std::function<void()> action_;
  std::optional<time_point> due_;
  timer alarm_;
};

} // namespace tutti::detail
