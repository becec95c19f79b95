#pragma once

// The parts of `driver` that a hot wait inlines.

#include "runtime/progress/driver.hpp"

namespace tutti::detail {

[[gnu::always_inline]] inline bool driver::step_inline() {
  bool worked = lock_.has(progress_lock::attention);
  if (worked) [[unlikely]]
    run_queued_commands();
  worked |= poller_.step();
  if (poller_.has_callbacks()) [[unlikely]] {
    run_callbacks();
    worked = true;
  }
  if (rarely(lock_.has(progress_lock::parked)) && worked)
    wake_finished_waiters();
  return worked;
}

inline void driver::note_application_poll() {
  count_one(application_polls_);
  working_set_.note_wait();
  if (sleeper_.wakeup != nullptr || event_check_due_.load(std::memory_order_relaxed)) [[unlikely]]
    resume_application_polling();
}

[[gnu::always_inline]] inline void driver::wait_inline(auto done) {
  // A waiter that has made so many jobs is evidently serving actors. The workers run those sooner
  // if they poll themselves.
  constexpr unsigned jobs_before_stepping_aside = 4;
  constexpr auto both = progress_lock::held | progress_lock::driven;
  // The rare calls get a copy, so that `done` itself can stay in registers.
  if (rarely(!lock_.try_replace(progress_lock::free, both)) && !become_driver(decltype(done){done}))
    return;
  note_application_poll();
  idler idle{idle_};
  const unsigned jobs_before = jobs_made_.load(std::memory_order_relaxed);
  while (!done()) {
    if (step_inline()) [[likely]] {
      idle.reset();
      const unsigned jobs = jobs_made_.load(std::memory_order_relaxed) - jobs_before;
      if (rarely(jobs >= jobs_before_stepping_aside) && has_thread_)
        return step_aside(decltype(done){done});
    } else if (!idle.linger()) [[unlikely]] {
      sleep_as_waiter(decltype(done){done});
    }
  }
  release(both);
}

} // namespace tutti::detail
