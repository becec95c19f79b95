#pragma once

#include "runtime/base/signals_blocked.hpp"
#include "runtime/base/waiting.hpp"
#include "runtime/progress/driver.hpp"
#include "runtime/progress/wakeup_fd.hpp"
#include "runtime/topology/topology.hpp"

#include <thread>

#include <pthread.h>

namespace tutti::detail {

/// The background thread that steps the poller while the application does not.
class driver::progress_thread {
public:
  /// Throws `std::system_error` if there is no thread to be had.
  progress_thread(driver& owner, std::vector<int> cpus) : owner_(owner) {
    const signals_blocked guard;
    thread_ = std::thread{[this, cpus = std::move(cpus)] {
      if (!cpus.empty())
        confine_this_thread(cpus);
      run();
    }};
  }

  ~progress_thread() {
    stopping_ = true;
    owner_.progress_wakeup_->notify();
    thread_.join();
  }

private:
  /// Work that is found this shortly before the application comes back would not have waited.
  static constexpr duration short_wait = std::chrono::milliseconds{1};

  /// An application whose waits follow each other this closely needs no help.
  static constexpr duration busy_gap = std::chrono::microseconds{50};

  /// An application that takes the lock this often gains more by a biased lock than ending the bias
  /// costs. Its posts would also queue up behind this thread's polling, so they poll instead.
  static constexpr duration hurried_gap = std::chrono::nanoseconds{500};

  void run() {
    ::pthread_setname_np(::pthread_self(), "tutti-poller");
    while (!stopping_) {
      poll_in_background();
      learn_from_absence();
      wait_until_needed();
      owner_.posts_step_.store(false, std::memory_order_relaxed);
      rest_while_lent();
    }
  }

  void learn_from_absence() {
    const auto now = std::chrono::steady_clock::now();
    const auto work_at = std::exchange(first_work_, {});
    const auto left_at = std::exchange(left_at_, {});
    if (!left_at || (work_at && now - *work_at > short_wait))
      arming_.reset();
    else
      arming_.note_return(now - *left_at);
  }

  void rest_while_lent() {
    while (!stopping_ && owner_.background_ == background::lent)
      owner_.progress_wakeup_->sleep();
    if (auto seen = background::recalled;
        owner_.background_.compare_exchange_strong(seen, background::own))
      polls_seen_ = owner_.application_polls_.load(std::memory_order_relaxed);
  }

  bool may_pause() const { return !stopping_ && owner_.background_ == background::own; }

  /// A worker may have begun to sleep on the poller, and must then be left to it.
  bool try_acquire_unless_lent() {
    if (!owner_.try_acquire_to_poll())
      return false;
    if (owner_.background_ != background::lent)
      return true;
    owner_.release(progress_lock::held);
    return false;
  }

  /// An application that has just stopped polling mostly computes, and then polls again. Were the
  /// poller armed meanwhile, its next message would cost both sides a system call and a switch of
  /// threads. So this thread only takes a step now and then, until the application has been away
  /// for long, or there is a sign that background progress is in use: a step finds work, or
  /// callbacks have run lately.
  void wait_until_needed() {
    duration away{};
    while (may_pause() && away < arming_.current()) {
      const duration pause = delay_.pause_from(std::chrono::steady_clock::now());
      polls_seen_ = owner_.application_polls_.load(std::memory_order_relaxed);
      const auto posts_seen = owner_.posts_.load(std::memory_order_relaxed);
      owner_.progress_wakeup_->sleep(pause);
      const auto posts = owner_.posts_.load(std::memory_order_relaxed) - posts_seen;
      const auto polls = owner_.application_polls_.load(std::memory_order_relaxed) - polls_seen_;
      const bool is_busy = polls * busy_gap >= pause;
      const bool is_hurried = (polls + posts) * hurried_gap >= pause;
      owner_.posts_step_.store(is_hurried && polls == 0, std::memory_order_relaxed);
      if (is_busy)
        owner_.working_set_.clear();
      if (is_busy || !try_acquire_unless_lent()) {
        away = {};
        delay_.lengthen();
        leave_to_application();
      } else if (const bool worked = step_once(), called = callbacks_have_run(); worked || called) {
        away = {};
        delay_.reset();
        if (polls == 0 && (called || !is_hurried))
          return;
      } else {
        away = polls == 0 && !is_hurried ? away + pause : duration{};
        delay_.lengthen();
        if (polls != 0)
          follow_application();
      }
      if (is_hurried)
        owner_.lock_.offer_bias();
    }
    left_at_ = std::chrono::steady_clock::now() - away;
  }

  /// Takes a step that checks descriptors and timers, which spares the application's next wait
  /// that. Releases the lock, and returns whether work was waiting.
  bool step_once() {
    owner_.clear_sleeper();
    owner_.event_check_due_.store(false, std::memory_order_relaxed);
    owner_.poller_.check_events_soon();
    // Timers fire whatever the program does, so their step does not count.
    if (owner_.poller_.next_timer() <= owner_.poller_.now())
      owner_.step();
    const bool worked = owner_.step();
    owner_.list_working_set();
    owner_.release(progress_lock::held);
    return worked;
  }

  /// Where every CPU has a rank, this thread's checks should interrupt its own. The poller then
  /// also stays in that CPU's cache. It only moves there, so the kernel may still find it an idle
  /// CPU.
  void follow_application() {
    constexpr duration time_between_moves = std::chrono::milliseconds{100};
    if (owner_.idle_.home.ranks != 1)
      return;
    if (const int cpu = owner_.application_cpu_.exchange(-1); cpu >= 0) {
      go_home({.number = cpu});
    } else if (const auto now = std::chrono::steady_clock::now(); now >= next_move_) {
      next_move_ = now + time_between_moves;
      owner_.event_check_due_.store(true, std::memory_order_release);
    }
  }

  bool callbacks_have_run() {
    const unsigned rounds = owner_.callback_rounds_.load(std::memory_order_relaxed);
    return std::exchange(callback_rounds_seen_, rounds) != rounds;
  }

  /// For an application that waits now, or is about to.
  void leave_to_application() {
    owner_.descriptor_ready_ = becomes_ready(owner_.poller_.descriptor(), POLLIN, {});
    owner_.event_check_due_.store(true, std::memory_order_release);
    // A wait that outlasts the delay may last for hours, so stop checking until it is over.
    const auto seen = owner_.lock_.peek();
    if (may_pause() && owner_.application_polls_.load(std::memory_order_relaxed) == polls_seen_ &&
        (seen & progress_lock::driven) != 0 &&
        owner_.lock_.try_replace(seen, seen | progress_lock::dormant))
      owner_.progress_wakeup_->sleep();
  }

  /// Polls until the application does so again.
  void poll_in_background() {
    while (try_acquire()) {
      owner_.clear_sleeper();
      owner_.poller_.check_events_soon();
      for (bool asleep = false; !asleep;) {
        if (should_stop_polling() || posts_are_hurried()) {
          owner_.release(progress_lock::held);
          return;
        }
        const bool counts =
            left_at_ && !first_work_ && owner_.poller_.next_timer() > owner_.poller_.now();
        if (owner_.step()) {
          idle_.reset();
          if (counts)
            first_work_ = std::chrono::steady_clock::now();
        } else if (!idle_.linger()) {
          asleep = owner_.sleep(*owner_.progress_wakeup_, nullptr);
        }
      }
    }
  }

  bool posts_are_hurried() {
    constexpr unsigned sample = 1024;
    const unsigned posts = owner_.posts_.load(std::memory_order_relaxed) - posts_sampled_;
    if (posts < sample)
      return false;
    posts_sampled_ += posts;
    const auto now = std::chrono::steady_clock::now();
    return posts * hurried_gap >= now - std::exchange(sampled_at_, now) && !callbacks_have_run();
  }

  bool try_acquire() {
    for (backoff wait = lock_backoff; !should_stop_polling(); wait.pause())
      if (try_acquire_unless_lent())
        return true;
    return false;
  }

  /// Whether this thread should leave the polling to another, or end.
  bool should_stop_polling() const {
    return stopping_ || owner_.background_ == background::lent ||
           owner_.lock_.has(progress_lock::driven | progress_lock::taken_over) ||
           owner_.application_polls_.load(std::memory_order_relaxed) != polls_seen_;
  }

  driver& owner_;
  std::atomic<bool> stopping_{false};
  takeover_delay delay_{owner_.idle_};
  arming_delay arming_;
  /// When the application stopped polling, if this thread has armed only because time passed.
  std::optional<time_point> left_at_;
  /// When a step has first found work since, other than a timer.
  std::optional<time_point> first_work_;
  // It never yields: an application that computes would keep the CPU, and this thread the lock.
  adaptive_idler idle_{{.spin = std::min(owner_.idle_.spin, idle_policy::spin_before_yielding)}};
  time_point next_move_;
  unsigned polls_seen_ = 0;
  unsigned posts_sampled_ = 0;
  time_point sampled_at_;
  unsigned callback_rounds_seen_ = 0;
  std::thread thread_;
};

} // namespace tutti::detail
