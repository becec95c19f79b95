#include "runtime/progress/driver.hpp"

#include "runtime/base/failure.hpp"
#include "runtime/base/forks.hpp"
#include "runtime/base/waiting.hpp"
#include "runtime/progress/parked_waiters.hpp"
#include "runtime/progress/pool_poller.hpp"
#include "runtime/progress/progress_thread.hpp"
#include "runtime/progress/standby_thread.hpp"
#include "runtime/progress/wait_loop.hpp"
#include "runtime/progress/wakeup_fd.hpp"

#include <boost/lockfree/queue.hpp>

#include <cstdio>

#include <sched.h>
#include <unistd.h>

namespace tutti::detail {

namespace {

constexpr int commands_per_step = 256;

// A second waiter yields a few times before it parks: its request may end soon, and waking it would
// cost more.
constexpr int yields_before_parking = 16;

} // namespace

struct driver::command_queue : boost::lockfree::queue<command> {
  command_queue() : queue(commands_per_step) {}
};

result<std::unique_ptr<driver>> driver::make(poller& driven, idle_policy idle) {
  std::unique_ptr<driver> made{new driver{driven, idle}};
  if (!made->waiter_wakeup_->is_open() || !made->progress_wakeup_->is_open())
    return os_failure("create the poller");
  return made;
}

driver::driver(poller& driven, idle_policy idle)
    : poller_(driven), idle_(idle), commands_(std::make_unique<command_queue>()),
      waiter_wakeup_(std::make_unique<wakeup_fd>()),
      progress_wakeup_(std::make_unique<wakeup_fd>()),
      parked_(std::make_unique<parked_waiters>(lock_)) {}

driver::~driver() {
  end_threads();
}

result<void> driver::start_progress_thread(std::vector<int> cpus) {
  try {
    progress_ = std::make_unique<progress_thread>(*this, std::move(cpus));
    has_thread_ = true;
    return {};
  } catch (const std::system_error& refused) {
    return thread_failure("start the progress thread", refused.code().value());
  }
}

result<void> driver::lend_polling_to(std::shared_ptr<worker_pool> pool) {
  pool_poller_ = std::make_unique<pool_poller>(*this, std::move(pool));
  return pool_poller_->attach();
}

void driver::recall_polling(background from) {
  if (background_.compare_exchange_strong(from, background::recalled))
    progress_wakeup_->notify();
}

result<void> driver::start_standby_thread(std::span<driver* const> drivers) {
  const auto made = standby_thread::start(drivers);
  if (!made)
    return tl::unexpected{made.error()};
  for (driver* each : drivers)
    each->standby_ = *made;
  return {};
}

void driver::end_threads() {
  if (pool_poller_)
    pool_poller_->detach();
  progress_.reset();
  if (!standby_)
    return;
  // Once we hold the progress lock and nothing is taken over, no thread is inside users' code.
  acquire(progress_lock::held | progress_lock::taken_over);
  standby_->forget(*this);
  const auto maybe_last_owner = std::exchange(standby_, nullptr);
  release(progress_lock::held);
}

void driver::disable_in_forks() {
  on_fork_ = std::make_unique<fork_handler>([this] {
    inherited_ = true;
    // The lock is made anew, since a thread that the child lacks may have been changing it. It then
    // stays held for ever.
    std::construct_at(&lock_)->set(progress_lock::held | progress_lock::driven |
                                   progress_lock::attention);
  });
}

void driver::retire() {
  end_threads();
  submit({[](void* self) { static_cast<driver*>(self)->retired_ = true; }, this});
}

// -- Posting -------------------------------------------------------------------------------------

void driver::submit_contended(command work) {
  // A callback's thread has the lock already, and so runs the command at once. It must queue it if
  // `attention` is set, since an earlier command of its own may be in the queue. And if the standby
  // thread has taken over, it posts as any other thread does.
  if (in_callback() && !actors_running_ && !lock_.has(progress_lock::attention) &&
      (!in_user_code_ || lock_.try_clear(progress_lock::in_user_code))) {
    actors_running_ = true;
    work.run(work.subject);
    poller_.run_actors();
    actors_running_ = false;
    if (in_user_code_)
      lock_.try_set(progress_lock::in_user_code, 0);
    return;
  }
  if (lock_.try_set(progress_lock::held, progress_lock::held | progress_lock::attention)) {
    work.run(work.subject);
    return release(progress_lock::held);
  }
  const bool queued = commands_->push(work);
  TUTTI_ASSERT(queued);
  // If the holder has left meanwhile, this takes the lock, and releasing it runs the queue.
  const auto before = lock_.set(progress_lock::attention | progress_lock::held);
  if ((before & progress_lock::held) == 0)
    release(progress_lock::held);
}

[[gnu::noinline]] void driver::step_if_only_posting() noexcept {
  if (!posts_step_.load(std::memory_order_relaxed) || sleeper_.wakeup != nullptr)
    return;
  poller_.step();
  if (poller_.has_callbacks())
    recall_polling(background::own);
}

// A callback that this makes due waits like a message that has just come: for the caller's next
// wait, or for the progress thread. Further steps would keep both from it.
[[gnu::hot]] bool driver::step_within_post() {
  if (sleeper_.wakeup != nullptr || poller_.has_callbacks())
    return false;
  note_application_poll();
  poller_.settle(false);
  poller_.step();
  return true;
}

void driver::run_queued_commands() {
  lock_.clear(progress_lock::attention);
  command next{};
  for (int done = 0; done < commands_per_step; ++done) {
    if (!commands_->pop(next))
      return;
    count_one(posts_);
    next.run(next.subject);
    poller_.run_actors();
  }
  lock_.set(progress_lock::attention);
}

void driver::release_slow(progress_lock::state bits) {
  const bool waiter_leaves = (bits & progress_lock::driven) != 0;
  if (waiter_leaves)
    bits |= progress_lock::dormant;
  for (;;) {
    poller_.settle(!waiter_leaves);
    while (retired_ && poller_.has_callbacks())
      run_callbacks();
    if (sleeper_.wakeup != nullptr)
      wake_sleeper_if_needed();
    const auto seen = lock_.peek();
    if ((seen & progress_lock::parked) != 0)
      parked_->wake_finished();
    if ((seen & progress_lock::attention) != 0) {
      run_queued_commands();
    } else if (lock_.try_replace(seen, seen & ~bits)) {
      if ((seen & bits & progress_lock::dormant) != 0)
        progress_wakeup_->notify();
      if (waiter_leaves && (seen & progress_lock::parked) != 0)
        parked_->wake_successor();
      return;
    }
  }
}

// -- Driving -------------------------------------------------------------------------------------

bool driver::step() {
  return step_inline();
}

bool driver::step_beside_host() {
  if (lock_.has(progress_lock::attention))
    run_queued_commands();
  bool worked = poller_.step();
  if (poller_.has_callbacks() && poller_.next_callback_suits_a_worker()) {
    run_callbacks(&poller::run_workers_callbacks);
    worked = true;
  }
  if (lock_.has(progress_lock::parked))
    parked_->wake_finished();
  return worked;
}

bool driver::step_briefly(int most_steps, wakeup_fd& wakeup) {
  clear_sleeper();
  bool worked = true;
  for (int i = 0; worked && i < most_steps; ++i) {
    poller_.check_events_soon();
    worked = step();
  }
  sleeper_ = {.wakeup = &wakeup, .until = poller_.next_timer(), .notified = worked};
  return worked;
}

void driver::run_callbacks(void (poller::*which)()) {
  driver* const outer = std::exchange(callback_driver_, this);
  count_one(callback_rounds_);
  (poller_.*which)();
  actors_running_ = true;
  poller_.settle(false);
  actors_running_ = false;
  callback_driver_ = outer;
}

void driver::wait_until(condition done) {
  wait_inline(done);
}

[[gnu::noinline]] void driver::sleep_as_waiter(condition done) {
  if (!sleep(*waiter_wakeup_, &done))
    return;
  acquire();
  clear_sleeper();
  poller_.check_events_soon();
}

void driver::wake_finished_waiters() {
  parked_->wake_finished();
}

[[gnu::noinline]] void driver::step_aside(condition done) {
  release(progress_lock::held | progress_lock::driven);
  if (done())
    return;
  recall_polling(background::own);
  while (!done())
    parked_->park_aside(done);
}

[[gnu::hot]] void driver::step_for_application() {
  note_application_poll();
  step_inline();
}

void driver::try_step() {
  if (!try_acquire_to_poll())
    return;
  step_for_application();
  release(progress_lock::held);
}

void driver::spin_until(condition done) {
  const bool from_user_code = in_user_code_ && !actors_running_;
  if (from_user_code && !lock_.try_clear(progress_lock::in_user_code)) {
    // The standby thread has taken over, and does the stepping.
    for (backoff wait = lock_backoff; !done();)
      wait.pause();
    return;
  }
  const bool before = std::exchange(actors_running_, true);
  while (!done()) {
    run_queued_commands();
    if (!poller_.step())
      std::this_thread::yield();
  }
  actors_running_ = before;
  if (from_user_code)
    lock_.set(progress_lock::in_user_code);
}

bool driver::become_driver(condition done) {
  if (inherited_)
    return false;
  for (int tries = 0; !done(); ++tries) {
    if (lock_.try_set(progress_lock::driven, progress_lock::driven | progress_lock::taken_over) &&
        acquire_unless_taken_over())
      return true;
    if (tries < yields_before_parking && (idle_.spin > duration::zero() || is_crowded()))
      std::this_thread::yield();
    else
      parked_->park(done);
  }
  // This thread may have been woken to take on the polling. It leaves, so another has to.
  wake_successor_if_needed(lock_.peek());
  return false;
}

void driver::wake_successor_if_needed(progress_lock::state seen) {
  if ((seen & (progress_lock::parked | progress_lock::driven)) == progress_lock::parked)
    parked_->wake_successor();
}

// The holder only posts or takes one step, so the lock is soon free. But if that step is held up in
// users' code, this waiter gives up its claim to drive, so that it can park.
bool driver::acquire_unless_taken_over() {
  constexpr auto obstacles = progress_lock::held | progress_lock::taken_over;
  for (backoff wait = lock_backoff; !lock_.try_set(progress_lock::held, obstacles); wait.pause()) {
    if (lock_.has(progress_lock::taken_over)) {
      const auto before = lock_.clear(progress_lock::driven | progress_lock::dormant);
      if ((before & progress_lock::dormant) != 0)
        progress_wakeup_->notify();
      return false;
    }
  }
  return true;
}

void driver::acquire(progress_lock::state obstacles) {
  for (backoff wait = lock_backoff; !lock_.try_set(progress_lock::held, obstacles);)
    wait.pause();
}

[[gnu::noinline]] void driver::resume_application_polling() {
  // A sleeping progress thread must resume its periodic checks, to notice when the application
  // stops polling again.
  if (sleeper_.wakeup != nullptr && !sleeper_.notified)
    sleeper_.wakeup->notify();
  application_cpu_.store(::sched_getcpu(), std::memory_order_relaxed);
  const bool descriptors_due = sleeper_.wakeup != nullptr || descriptor_ready_;
  clear_sleeper();
  event_check_due_.store(false, std::memory_order_relaxed);
  descriptors_due ? poller_.check_events_soon() : poller_.check_timers_soon();
}

void driver::list_working_set() {
  working_set_.clear();
  working_set_.add_range(this, &working_set_);
  if (list_actors_)
    list_actors_(working_set_);
  poller_.list_working_set(working_set_);
}

// -- Users' code ---------------------------------------------------------------------------------

user_code::user_code(const char* name) : name_(name) {
  driver* const current = driver::callback_driver_;
  if (current == nullptr || current->in_user_code_ || current->actors_running_)
    return;
  driver_ = current;
  driver_->begin_user_code();
}

user_code::~user_code() {
  if (driver_ != nullptr)
    driver_->end_user_code(name_);
}

inline void driver::begin_user_code() {
  in_user_code_ = true;
  count_one(user_code_edges_);
  if (standby_)
    standby_->wake_if_dormant();
  lock_.try_set(progress_lock::in_user_code, 0);
}

inline void driver::end_user_code(const char* name) {
  in_user_code_ = false;
  if (!lock_.try_clear(progress_lock::in_user_code)) [[unlikely]]
    return_after_takeover(name);
  count_one(user_code_edges_);
}

[[gnu::noinline]] void driver::return_after_takeover(const char* name) {
  if (inherited_) {
    std::fputs("tutti: a child that was forked inside a callback must exit or exec before that "
               "callback returns\n",
               stderr);
    ::_exit(EXIT_FAILURE);
  }
  lock_.set(progress_lock::returning);
  acquire();
  const auto seen = lock_.clear(progress_lock::taken_over | progress_lock::returning);
  clear_sleeper();
  wake_successor_if_needed(seen);
  if (name != nullptr && report_slow_code_)
    report_slow_code_(name, poller_.now() - taken_over_at_ + standby_thread::tick);
}

// -- Sleeping ------------------------------------------------------------------------------------

bool driver::sleep(wakeup_fd& wakeup, const condition* done) {
  if (!poller_.arm()) {
    poller_.disarm();
    return false;
  }
  const auto until = poller_.next_timer();
  const auto limit = until == time_point::max() ? duration::max()
                                                : std::max(until - poller_.now(), duration::zero());
  sleeper_ = {.wakeup = &wakeup, .done = done, .until = until};
  release(progress_lock::held);
  wakeup.sleep(limit, poller_.descriptor());
  return true;
}

void driver::wake_sleeper_if_needed() {
  if (sleeper_.notified)
    return;
  const bool finished = sleeper_.done != nullptr && (*sleeper_.done)();
  if (finished || poller_.next_timer() < sleeper_.until || !poller_.arm()) {
    sleeper_.notified = true;
    sleeper_.wakeup->notify();
  }
}

void driver::clear_sleeper() {
  if (sleeper_.wakeup != nullptr)
    poller_.disarm();
  sleeper_ = {};
}

} // namespace tutti::detail
