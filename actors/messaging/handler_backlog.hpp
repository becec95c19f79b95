#pragma once

#include "runtime/progress/poller.hpp"

namespace tutti::detail {

/// Bounds what piles up for a user's handler while a slow callback keeps it from running. Senders
/// may have only so much unanswered, so once the pile is large, their answers wait for it to go.
class handler_backlog final : callback {
public:
  explicit handler_backlog(poller& loop) : loop_(loop) {}

  /// Counts a call that has been queued with a payload of `bytes`.
  void add(std::size_t bytes) {
    if ((bytes_ += bytes + bytes_per_call) > limit / 2) [[unlikely]]
      loop_.call_later(*this);
  }

  /// If so, every answer must be given to `hold`, which keeps their order.
  bool is_full() const { return bytes_ > limit; }
  void hold(std::function<void()> send_answer) { held_.push_back(std::move(send_answer)); }

private:
  static constexpr std::size_t limit = 2 << 20;
  static constexpr std::size_t bytes_per_call = 64;

  // Its turn comes among the calls that it has counted, so those are being worked off.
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
