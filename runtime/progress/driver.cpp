#include "runtime/progress/driver.hpp"

#include "runtime/base/failure.hpp"
#include "runtime/base/forks.hpp"
#include "runtime/progress/host_loop.hpp"
#include "runtime/progress/parking.hpp"
#include "runtime/progress/progress_thread.hpp"
#include "runtime/progress/standby_thread.hpp"
#include "runtime/progress/wakeup_fd.hpp"

#include <boost/lockfree/queue.hpp>

#include <cstdio>

#include <unistd.h>

namespace tutti::detail {

namespace {

constexpr int commands_per_step = 256;

// Before it parks, a waiter gives the driver a moment: waking it would cost more.
constexpr int yields_before_parking = 16;

constexpr int yields_for_the_progress_lock = 200;
constexpr duration nap_for_the_progress_lock = std::chrono::microseconds{50};

void pause_for_the_progress_lock(int& tries) {
  if (tries < yields_for_the_progress_lock) {
    ++tries;
    std::this_thread::yield();
  } else {
    std::this_thread::sleep_for(nap_for_the_progress_lock);
  }
}

/// For a counter that only the holder of the progress lock changes.
void count_one(std::atomic<unsigned>& counter) {
  counter.store(counter.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

} // namespace

struct driver::command_queue : boost::lockfree::queue<command> {
  command_queue() : queue(commands_per_step) {}
};

result<std::unique_ptr<driver>> driver::make(poller& driven, idle_policy idle) {
  std::unique_ptr<driver> made{new driver{driven, idle}};
  if (!made->waiter_wakeup_fd_->works() || !made->progress_wakeup_fd_->works())
    return os_failure("create the poller");
  return made;
}

driver::driver(poller& driven, idle_policy idle)
    : poller_(driven), idle_(idle), commands_(std::make_unique<command_queue>()),
      waiter_wakeup_fd_(std::make_unique<wakeup_fd>()),
      progress_wakeup_fd_(std::make_unique<wakeup_fd>()),
      parking_(std::make_unique<parking>(progress_lock_)) {}

driver::~driver() {
  end_threads();
}

result<void> driver::start_progress_thread(std::vector<int> cpus) {
  try {
    progress_ = std::make_unique<progress_thread>(*this, std::move(cpus));
    return {};
  } catch (const std::system_error& refused) {
    return thread_failure("start the progress thread", refused.code().value());
  }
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
  progress_.reset();
  if (!standby_)
    return;
  // With the progress lock in hand, no thread is inside users' code.
  take_when_free(progress_lock::held | progress_lock::relieved);
  standby_->forget(*this);
  const auto perhaps_last = std::exchange(standby_, nullptr);
  let_go(progress_lock::held);
}

void driver::disable_in_forks() {
  on_fork_ = std::make_unique<fork_handler>([this] {
    inherited_ = true;
    // It is made anew, since a thread that the child lacks may have been changing it.
    std::construct_at(&progress_lock_)
        ->set(progress_lock::held | progress_lock::driven | progress_lock::attention);
  });
}

void driver::retire() {
  end_threads();
  submit({[](void* self) { static_cast<driver*>(self)->retired_ = true; }, this});
}

// -- Posting -------------------------------------------------------------------------------------

void driver::submit_contended(command work) {
  // With `attention` set, an earlier command of this thread may still be in the queue.
  // A thread that has been relieved posts as any other does.
  if (in_callback() && !below_callback_ &&
      (progress_lock_.peek() & progress_lock::attention) == 0 &&
      (!in_user_code_ || progress_lock_.try_clear(progress_lock::lent))) {
    below_callback_ = true;
    work.run(work.subject);
    poller_.run_actors();
    below_callback_ = false;
    if (in_user_code_)
      progress_lock_.try_set(progress_lock::lent, 0);
    return;
  }
  if (progress_lock_.try_set(progress_lock::held, progress_lock::held | progress_lock::attention)) {
    work.run(work.subject);
    return let_go(progress_lock::held);
  }
  const bool queued = commands_->push(work);
  TUTTI_ASSERT(queued);
  if ((progress_lock_.set(progress_lock::attention | progress_lock::held) & progress_lock::held) ==
      0)
    let_go(progress_lock::held);
}

void driver::attend() {
  progress_lock_.clear(progress_lock::attention);
  command next{};
  for (int done = 0; done < commands_per_step; ++done) {
    if (!commands_->pop(next))
      return;
    next.run(next.subject);
    poller_.run_actors();
  }
  progress_lock_.set(progress_lock::attention);
}

void driver::let_go_slow(progress_lock::state bits) {
  if ((bits & progress_lock::driven) != 0)
    bits |= progress_lock::dormant;
  for (;;) {
    poller_.settle((bits & progress_lock::driven) == 0);
    while (retired_ && poller_.has_callbacks())
      run_callbacks();
    if (sleeper_.alarm != nullptr)
      check_sleeper();
    const auto seen = progress_lock_.peek();
    if ((seen & progress_lock::parked) != 0)
      parking_->wake_finished();
    if ((seen & progress_lock::attention) != 0) {
      attend();
    } else if (progress_lock_.try_replace(seen, seen & ~bits)) {
      if ((seen & bits & progress_lock::dormant) != 0)
        progress_wakeup_fd_->ring();
      if ((bits & progress_lock::driven) != 0 && (seen & progress_lock::parked) != 0)
        parking_->wake_successor();
      return;
    }
  }
}

// -- Driving -------------------------------------------------------------------------------------

[[gnu::always_inline]] inline bool driver::step_inline() {
  bool worked = (progress_lock_.peek() & progress_lock::attention) != 0;
  if (worked)
    attend();
  worked |= poller_.step();
  if (poller_.has_callbacks()) {
    run_callbacks();
    worked = true;
  }
  if (worked && (progress_lock_.peek() & progress_lock::parked) != 0)
    parking_->wake_finished();
  return worked;
}

bool driver::step() {
  return step_inline();
}

void driver::run_callbacks() {
  driver* const outer = std::exchange(calling_back_, this);
  count_one(callback_rounds_);
  poller_.run_callbacks();
  below_callback_ = true;
  poller_.settle(false);
  below_callback_ = false;
  calling_back_ = outer;
}

void driver::wait_until(condition done) {
  constexpr auto both = progress_lock::held | progress_lock::driven;
  if (!progress_lock_.try_replace(progress_lock::free, both) && !become_driver(done))
    return;
  note_visit();
  idler idle{idle_};
  while (!done()) {
    if (step_inline()) {
      idle.reset();
    } else if (!idle.linger() && sleep(*waiter_wakeup_fd_, &done)) {
      take_when_free();
      forget_sleeper();
      poller_.look_around_soon();
    }
  }
  let_go(both);
}

void driver::try_step() {
  if (!progress_lock_.try_set(progress_lock::held, progress_lock::held | progress_lock::driven |
                                                       progress_lock::relieved))
    return;
  note_visit();
  step();
  let_go(progress_lock::held);
}

void driver::spin_until(condition done) {
  const bool lends = in_user_code_ && !below_callback_;
  if (lends && !progress_lock_.try_clear(progress_lock::lent)) {
    // The standby thread does the stepping.
    for (int tries = 0; !done();)
      pause_for_the_progress_lock(tries);
    return;
  }
  const bool before = std::exchange(below_callback_, true);
  while (!done()) {
    attend();
    if (!poller_.step())
      std::this_thread::yield();
  }
  below_callback_ = before;
  if (lends)
    progress_lock_.set(progress_lock::lent);
}

bool driver::become_driver(condition done) {
  if (inherited_)
    return false;
  for (int tries = 0; !done(); ++tries) {
    if (progress_lock_.try_set(progress_lock::driven,
                               progress_lock::driven | progress_lock::relieved) &&
        take_unless_relieved())
      return true;
    if (tries < yields_before_parking && idle_.spin > duration::zero())
      std::this_thread::yield();
    else
      parking_->park(done);
  }
  // This thread may have been woken to succeed the driver.
  if ((progress_lock_.peek() & (progress_lock::parked | progress_lock::driven)) ==
      progress_lock::parked)
    parking_->wake_successor();
  return false;
}

// The holder is posting, testing, or the progress thread, which lets go after its step. If that
// step is held up in users' code, the waiter gives up its claim to drive, and had better park.
bool driver::take_unless_relieved() {
  for (int tries = 0; !progress_lock_.try_set(progress_lock::held,
                                              progress_lock::held | progress_lock::relieved);) {
    if ((progress_lock_.peek() & progress_lock::relieved) != 0) {
      if ((progress_lock_.clear(progress_lock::driven | progress_lock::dormant) &
           progress_lock::dormant) != 0)
        progress_wakeup_fd_->ring();
      return false;
    }
    pause_for_the_progress_lock(tries);
  }
  return true;
}

void driver::take_when_free(progress_lock::state obstacles) {
  for (int tries = 0; !progress_lock_.try_set(progress_lock::held, obstacles);)
    pause_for_the_progress_lock(tries);
}

inline void driver::note_visit() {
  count_one(visits_);
  if (sleeper_.alarm != nullptr || look_due_.load(std::memory_order_relaxed)) [[unlikely]]
    take_over();
}

[[gnu::noinline]] void driver::take_over() {
  // The progress thread has to start ticking, to notice when the application stops again.
  if (sleeper_.alarm != nullptr && !sleeper_.rung)
    sleeper_.alarm->ring();
  forget_sleeper();
  look_due_.store(false, std::memory_order_relaxed);
  poller_.look_around_soon();
}

// -- Users' code ---------------------------------------------------------------------------------

user_code::user_code(const char* name) : name_(name) {
  driver* const current = driver::calling_back_;
  if (current == nullptr || current->in_user_code_ || current->below_callback_)
    return;
  lender_ = current;
  lender_->begin_user_code();
}

user_code::~user_code() {
  if (lender_ != nullptr)
    lender_->end_user_code(name_);
}

inline void driver::begin_user_code() {
  in_user_code_ = true;
  count_one(user_code_edges_);
  if (standby_)
    standby_->wake_if_dormant();
  progress_lock_.try_set(progress_lock::lent, 0);
}

inline void driver::end_user_code(const char* name) {
  in_user_code_ = false;
  if (!progress_lock_.try_clear(progress_lock::lent)) [[unlikely]]
    return_from_relief(name);
  count_one(user_code_edges_);
}

[[gnu::noinline]] void driver::return_from_relief(const char* name) {
  if (inherited_) {
    std::fputs("tutti: a child that was forked inside a callback must exit or exec before that "
               "callback returns\n",
               stderr);
    ::_exit(EXIT_FAILURE);
  }
  progress_lock_.set(progress_lock::returning);
  take_when_free();
  const auto seen = progress_lock_.clear(progress_lock::relieved | progress_lock::returning);
  forget_sleeper();
  if ((seen & (progress_lock::parked | progress_lock::driven)) == progress_lock::parked)
    parking_->wake_successor();
  if (name != nullptr && report_slow_code_)
    report_slow_code_(name, poller_.now() - relieved_at_ + standby_thread::tick);
}

// -- Sleeping ------------------------------------------------------------------------------------

// Returns true after a sleep, without the progress lock: a post should not have to wake this
// thread.
bool driver::sleep(wakeup_fd& alarm, const condition* done) {
  if (!poller_.arm()) {
    poller_.disarm();
    return false;
  }
  const auto until = poller_.next_timer();
  const auto limit = until == time_point::max() ? duration::max()
                                                : std::max(until - poller_.now(), duration::zero());
  sleeper_ = {.alarm = &alarm, .done = done, .until = until};
  let_go(progress_lock::held);
  alarm.sleep(limit, poller_.descriptor());
  return true;
}

void driver::check_sleeper() {
  if (sleeper_.rung)
    return;
  const bool finished = sleeper_.done != nullptr && (*sleeper_.done)();
  if (finished || poller_.next_timer() < sleeper_.until || !poller_.arm()) {
    sleeper_.rung = true;
    sleeper_.alarm->ring();
  }
}

void driver::forget_sleeper() {
  if (sleeper_.alarm != nullptr)
    poller_.disarm();
  sleeper_ = {};
}

} // namespace tutti::detail
