#pragma once

#include "runtime/progress/poller.hpp"

namespace tutti::detail {

/// Bounds the calls that queue up for a user's handler while a slow callback keeps it from running.
/// Senders may have only so much unanswered, so once the queue is large, their answers are held
/// until it has been worked off.
class handler_backlog final : callback {
public:
  explicit handler_backlog(poller& loop) : loop_(loop) {}

  /// Counts a call that has been queued with a payload of `bytes`.
  void add(std::size_t bytes) {
    if ((bytes_ += bytes + bytes_per_call) > limit / 2) [[unlikely]]
      loop_.call_later(*this);
  }

  /// While it is full, every answer must be given to `hold`, which keeps their order.
  bool is_full() const { return bytes_ > limit; }
  void hold(std::function<void()> send_answer) { held_.push_back(std::move(send_answer)); }

private:
  static constexpr std::size_t limit = 2 << 20;
  static constexpr std::size_t bytes_per_call = 64;

  // This callback is queued among the calls that were counted, so those are being worked off.
  void call() noexcept override {
    bytes_ = 0;
    for (const auto& send_answer : std::exchange(held_, {}))
      send_answer();
  }

  poller& loop_;
  std::size_t bytes_ = 0;
  std::vector<std::function<void()>> held_;
};

} // namespace tutti::detail
