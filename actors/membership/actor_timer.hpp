#pragma once

#include "runtime/progress/poller.hpp"

namespace tutti::detail {

class membership;

/// A timer of one of the membership actor's parts. Its action passes that actor's mailbox.
class actor_timer {
public:
  actor_timer(membership& owner, poller& loop, std::function<void()> action);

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

  /// For the actor. The timer may have been stopped or started again since it fired.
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
