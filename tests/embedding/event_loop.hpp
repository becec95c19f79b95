#pragma once

#include "system/job.hpp"

#include <atomic>
#include <chrono>

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

namespace tutti::test {

using namespace std::chrono_literals;

/// The least that a host may do. It is edge-triggered and steps only when it is told to, so a lost
/// wake-up fails the test.
class event_loop {
public:
  explicit event_loop(const node& driven, std::uint32_t trigger = EPOLLET) : node_(driven) {
    epoll_event interest{.events = EPOLLIN | trigger, .data = {.fd = driven.descriptor().value()}};
    ::epoll_ctl(epoll_, EPOLL_CTL_ADD, interest.data.fd, &interest);
    interest = {.events = EPOLLIN | EPOLLET, .data = {.fd = nudge_}};
    ::epoll_ctl(epoll_, EPOLL_CTL_ADD, nudge_, &interest);
  }
  event_loop(const event_loop&) = delete;
  ~event_loop() {
    ::close(epoll_);
    ::close(nudge_);
  }

  [[nodiscard]] bool run_until(const std::function<bool()>& done) {
    const auto limit = clock::now() + 20s;
    while (!done() && clock::now() < limit)
      run_once(limit);
    return clock::now() < limit;
  }

  void run_for(std::chrono::milliseconds time) {
    for (const auto limit = clock::now() + time; clock::now() < limit;)
      run_once(limit);
  }

  /// Runs until a callback has the result.
  template <class T>
  result<void> finish(request<T> pending) {
    const auto outcome = std::make_shared<std::optional<result<void>>>();
    std::move(pending).then([=](auto&&...) { outcome->emplace(); },
                            [=](const error& why) { *outcome = tl::unexpected{why}; });
    EXPECT_TRUE(run_until([&] { return outcome->has_value(); })) << "a wake-up was lost";
    return outcome->value();
  }

  /// Has `run_until` check again, without a step. For any thread.
  void nudge() const { ::eventfd_write(nudge_, 1); }

  int steps = 0;

private:
  using clock = std::chrono::steady_clock;

  void run_once(clock::time_point limit) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(
        std::max<clock::duration>(std::min(due_, limit) - clock::now(), 0s));
    epoll_event event{};
    const int count = ::epoll_wait(epoll_, &event, 1, static_cast<int>(left.count()));
    if (count == 1 ? event.data.fd != nudge_ : clock::now() >= due_) {
      ++steps;
      due_ = node_.step();
    }
  }

  const node& node_;
  int epoll_ = ::epoll_create1(EPOLL_CLOEXEC);
  int nudge_ = ::eventfd(0, EFD_CLOEXEC);
  clock::time_point due_ = clock::time_point::max();
};

/// Heartbeats are off, since their timers would make up for a lost wake-up.
inline environment without_a_thread(environment more = {}) {
  more.insert({{"TUTTI_BACKGROUND_PROGRESS", "false"}, {"TUTTI_LIVENESS_TIMEOUT", "0s"}});
  return more;
}

} // namespace tutti::test
