#include "runtime/progress/progress_thread.hpp"

#include "runtime/base/signals_blocked.hpp"
#include "runtime/base/waiting.hpp"
#include "runtime/progress/wakeup_fd.hpp"
#include "runtime/topology/topology.hpp"

#include <pthread.h>

namespace tutti::detail {

namespace {

// This thread shares its CPUs with an application that is computing, so it spins only briefly.
constexpr duration longest_spin = std::chrono::microseconds{50};

} // namespace

driver::progress_thread::progress_thread(driver& owner, std::vector<int> cpus) : owner_(owner) {
  const signals_blocked guard;
  thread_ = std::thread{[this, cpus = std::move(cpus)] {
    if (!cpus.empty())
      confine_this_thread(cpus);
    run();
  }};
}

driver::progress_thread::~progress_thread() {
  stopping_ = true;
  owner_.progress_wakeup_->notify();
  thread_.join();
}

void driver::progress_thread::run() {
  ::pthread_setname_np(::pthread_self(), "tutti-poller");
  while (!stopping_) {
    poll_in_background();
    wait_for_idle_application();
  }
}

void driver::progress_thread::wait_for_idle_application() {
  takeover_delay delay;
  while (!stopping_) {
    polls_seen_ = owner_.application_polls_.load(std::memory_order_relaxed);
    owner_.progress_wakeup_->sleep(delay.current());
    if (!should_stop_polling())
      return;
    delay.note(owner_.application_polls_.load(std::memory_order_relaxed) - polls_seen_,
               owner_.has_waiter());
    owner_.event_check_due_.store(true, std::memory_order_relaxed);
    // A wait that outlasts the delay may last for hours, so stop checking until it is over.
    const auto seen = owner_.lock_.peek();
    if (!stopping_ && owner_.application_polls_.load(std::memory_order_relaxed) == polls_seen_ &&
        (seen & progress_lock::driven) != 0 &&
        owner_.lock_.try_replace(seen, seen | progress_lock::dormant))
      owner_.progress_wakeup_->sleep();
  }
}

void driver::progress_thread::poll_in_background() {
  idler idle{{.spin = std::min(owner_.idle_.spin, longest_spin)}};
  while (try_acquire()) {
    owner_.clear_sleeper();
    owner_.poller_.check_events_soon();
    for (bool asleep = false; !asleep;) {
      if (should_stop_polling()) {
        owner_.release(progress_lock::held);
        return;
      }
      if (owner_.step())
        idle.reset();
      else if (!idle.linger())
        asleep = owner_.sleep(*owner_.progress_wakeup_, nullptr);
    }
  }
}

bool driver::progress_thread::try_acquire() {
  for (backoff wait = lock_backoff; !should_stop_polling(); wait.pause())
    if (owner_.try_acquire_to_poll())
      return true;
  return false;
}

bool driver::progress_thread::should_stop_polling() const {
  return stopping_ || owner_.lock_.has(progress_lock::driven | progress_lock::taken_over) ||
         owner_.application_polls_.load(std::memory_order_relaxed) != polls_seen_;
}

} // namespace tutti::detail
