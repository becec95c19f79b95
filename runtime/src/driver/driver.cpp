#include "driver.hpp"

#include "bell.hpp"
#include "failure.hpp"
#include "host_loop.hpp"
#include "parking.hpp"
#include "progress_thread.hpp"

#include <boost/lockfree/queue.hpp>

namespace tutti::detail {

namespace {

constexpr int commands_per_step = 256;

// Before it parks, a waiter gives the driver a moment: waking it would cost more.
constexpr int yields_before_parking = 16;

constexpr int yields_for_the_baton = 200;
constexpr duration nap_for_the_baton = std::chrono::microseconds{50};

} // namespace

struct driver::command_queue : boost::lockfree::queue<command> {
  command_queue() : queue(commands_per_step) {}
};

result<std::unique_ptr<driver>> driver::make(poller& driven, idle_policy idle) {
  std::unique_ptr<driver> made{new driver{driven, idle}};
  if (!made->waiter_bell_->works() || !made->progress_bell_->works())
    return os_failure("create the poller");
  return made;
}

driver::driver(poller& driven, idle_policy idle)
    : poller_(driven), idle_(idle), commands_(std::make_unique<command_queue>()),
      waiter_bell_(std::make_unique<bell>()), progress_bell_(std::make_unique<bell>()),
      parking_(std::make_unique<parking>(baton_)) {}

driver::~driver() = default;

result<void> driver::start_progress_thread(std::vector<int> cpus) {
  try {
    progress_ = std::make_unique<progress_thread>(*this, std::move(cpus));
    return {};
  } catch (const std::system_error& refused) {
    return os_failure("start the progress thread", refused.code().value());
  }
}

void driver::retire() {
  progress_.reset();
  submit({[](void* self) { static_cast<driver*>(self)->retired_ = true; }, this});
}

// -- Posting -------------------------------------------------------------------------------------

void driver::submit_contended(command work) {
  // With `attention` set, an earlier command of this thread may still be in the queue.
  if (in_callback() && !below_callback_ && (baton_.peek() & baton::attention) == 0) {
    below_callback_ = true;
    work.run(work.subject);
    poller_.run_actors();
    below_callback_ = false;
    return;
  }
  if (baton_.try_set(baton::held, baton::held | baton::attention)) {
    work.run(work.subject);
    return let_go(baton::held);
  }
  const bool queued = commands_->push(work);
  TUTTI_ASSERT(queued);
  if ((baton_.set(baton::attention | baton::held) & baton::held) == 0)
    let_go(baton::held);
}

void driver::attend() {
  baton_.clear(baton::attention);
  command next{};
  for (int done = 0; done < commands_per_step; ++done) {
    if (!commands_->pop(next))
      return;
    next.run(next.subject);
    poller_.run_actors();
  }
  baton_.set(baton::attention);
}

void driver::let_go_with_care(baton::state bits) {
  if ((bits & baton::driven) != 0)
    bits |= baton::dormant;
  for (;;) {
    poller_.settle((bits & baton::driven) == 0);
    while (retired_ && poller_.has_callbacks())
      run_callbacks();
    if (sleeper_.alarm != nullptr)
      check_sleeper();
    const auto seen = baton_.peek();
    if ((seen & baton::parked) != 0)
      parking_->wake_finished();
    if ((seen & baton::attention) != 0) {
      attend();
    } else if (baton_.try_replace(seen, seen & ~bits)) {
      if ((seen & bits & baton::dormant) != 0)
        progress_bell_->ring();
      if ((bits & baton::driven) != 0 && (seen & baton::parked) != 0)
        parking_->wake_successor();
      return;
    }
  }
}

// -- Driving -------------------------------------------------------------------------------------

[[gnu::always_inline]] inline bool driver::step_inline() {
  bool worked = (baton_.peek() & baton::attention) != 0;
  if (worked)
    attend();
  worked |= poller_.step();
  if (poller_.has_callbacks()) {
    run_callbacks();
    worked = true;
  }
  if (worked && (baton_.peek() & baton::parked) != 0)
    parking_->wake_finished();
  return worked;
}

bool driver::step() {
  return step_inline();
}

void driver::run_callbacks() {
  const driver* outer = std::exchange(calling_back_, this);
  poller_.run_callbacks();
  poller_.settle(false);
  calling_back_ = outer;
}

void driver::wait_until(condition done) {
  constexpr auto both = baton::held | baton::driven;
  if (!baton_.try_replace(baton::free, both) && !become_driver(done))
    return;
  note_visit();
  idler idle{idle_};
  while (!done()) {
    if (step_inline()) {
      idle.reset();
    } else if (!idle.linger() && sleep(*waiter_bell_, &done)) {
      take_when_free();
      forget_sleeper();
      poller_.look_around_soon();
    }
  }
  let_go(both);
}

void driver::try_step() {
  if (!baton_.try_set(baton::held, baton::held | baton::driven))
    return;
  note_visit();
  step();
  let_go(baton::held);
}

void driver::spin_until(condition done) {
  const bool before = std::exchange(below_callback_, true);
  while (!done()) {
    attend();
    if (!poller_.step())
      std::this_thread::yield();
  }
  below_callback_ = before;
}

bool driver::become_driver(condition done) {
  for (int tries = 0; !done(); ++tries) {
    if (baton_.try_set(baton::driven, baton::driven)) {
      take_when_free();
      return true;
    }
    if (tries < yields_before_parking && idle_.spin > duration::zero())
      std::this_thread::yield();
    else
      parking_->park(done);
  }
  // This thread may have been woken to succeed the driver.
  if ((baton_.peek() & (baton::parked | baton::driven)) == baton::parked)
    parking_->wake_successor();
  return false;
}

// The holder is posting, testing, or the progress thread, which lets go after its step.
void driver::take_when_free() {
  for (int tries = 0; !baton_.try_set(baton::held, baton::held); ++tries) {
    if (tries < yields_for_the_baton)
      std::this_thread::yield();
    else
      std::this_thread::sleep_for(nap_for_the_baton);
  }
}

inline void driver::note_visit() {
  visits_.store(visits_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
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

// -- Sleeping ------------------------------------------------------------------------------------

// Returns true after a sleep, without the baton: a post should not have to wake this thread.
bool driver::sleep(bell& alarm, const condition* done) {
  if (!poller_.arm()) {
    poller_.disarm();
    return false;
  }
  const auto until = poller_.next_timer();
  const auto limit = until == time_point::max() ? duration::max()
                                                : std::max(until - poller_.now(), duration::zero());
  sleeper_ = {.alarm = &alarm, .done = done, .until = until};
  let_go(baton::held);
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
