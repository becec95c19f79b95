#include "runtime/progress/progress_thread.hpp"

#include "runtime/base/signals_blocked.hpp"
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
  owner_.progress_wakeup_fd_->ring();
  thread_.join();
}

void driver::progress_thread::run() {
  ::pthread_setname_np(::pthread_self(), "tutti-poller");
  while (!stopping_) {
    serve();
    stand_by();
  }
}

void driver::progress_thread::stand_by() {
  takeover_delay delay;
  while (!stopping_) {
    visits_seen_ = owner_.visits_.load(std::memory_order_relaxed);
    owner_.progress_wakeup_fd_->sleep(delay.current());
    if (!unwanted())
      return;
    delay.note(owner_.visits_.load(std::memory_order_relaxed) - visits_seen_, owner_.has_waiter());
    owner_.look_due_.store(true, std::memory_order_relaxed);
    // A wait that outlasts the delay may last for hours, so stop ticking until it is over.
    const auto seen = owner_.progress_lock_.peek();
    if (!stopping_ && owner_.visits_.load(std::memory_order_relaxed) == visits_seen_ &&
        (seen & progress_lock::driven) != 0 &&
        owner_.progress_lock_.try_replace(seen, seen | progress_lock::dormant))
      owner_.progress_wakeup_fd_->sleep();
  }
}

void driver::progress_thread::serve() {
  idler idle{{.spin = std::min(owner_.idle_.spin, longest_spin)}};
  while (take_progress_lock()) {
    owner_.forget_sleeper();
    owner_.poller_.look_around_soon();
    for (bool asleep = false; !asleep;) {
      if (unwanted()) {
        owner_.let_go(progress_lock::held);
        return;
      }
      if (owner_.step())
        idle.reset();
      else if (!idle.linger())
        asleep = owner_.sleep(*owner_.progress_wakeup_fd_, nullptr);
    }
  }
}

bool driver::progress_thread::take_progress_lock() {
  while (!unwanted()) {
    if (owner_.progress_lock_.try_set(progress_lock::held, progress_lock::held |
                                                               progress_lock::driven |
                                                               progress_lock::relieved))
      return true;
    std::this_thread::yield();
  }
  return false;
}

bool driver::progress_thread::unwanted() const {
  return stopping_ ||
         (owner_.progress_lock_.peek() & (progress_lock::driven | progress_lock::relieved)) != 0 ||
         owner_.visits_.load(std::memory_order_relaxed) != visits_seen_;
}

} // namespace tutti::detail
