#include "runtime/progress/pool_poller.hpp"

#include "runtime/base/waiting.hpp"
#include "runtime/progress/worker_pool.hpp"

namespace tutti::detail {

namespace {

// The poller counts steps between its checks of descriptors and timers, and a busy worker takes
// few.
constexpr duration event_check_interval = std::chrono::microseconds{250};

} // namespace

result<void> pool_poller::attach() {
  if (!wakeup_.is_open())
    return os_failure("create the poller");
  if (pool_->attach(*this))
    owner_.served_pool_ = pool_.get();
  return {};
}

void pool_poller::detach() {
  if (owner_.served_pool_.exchange(nullptr) != nullptr)
    pool_->detach();
}

bool pool_poller::is_displaced() const {
  return owner_.lock_.has(progress_lock::driven | progress_lock::taken_over) ||
         owner_.application_polls_.load(std::memory_order_relaxed) != polls_seen_;
}

bool pool_poller::claim() {
  const unsigned jobs = owner_.jobs_made_.load(std::memory_order_relaxed);
  if (is_displaced()) {
    polls_seen_ = owner_.application_polls_.load(std::memory_order_relaxed);
    jobs_seen_ = jobs;
  }
  if (jobs == jobs_seen_) {
    give_back();
    return false;
  }
  if (owner_.background_.load(std::memory_order_relaxed) != driver::background::lent)
    owner_.background_ = driver::background::lent;
  return true;
}

bool pool_poller::poll_until(driver::condition done) {
  for (bool slept = false; acquire(done); slept = true) {
    owner_.clear_sleeper();
    if (const auto now = owner_.poller_.now(); slept || now >= next_event_check_) {
      next_event_check_ = now + event_check_interval;
      owner_.poller_.check_events_soon();
    }
    for (bool holds_lock = true; holds_lock;) {
      if (done() || is_displaced()) {
        owner_.release(progress_lock::held);
        idle_.reset();
        return true;
      }
      if (owner_.step())
        idle_.reset();
      else if (!idle_.linger())
        holds_lock = !sleep(done);
    }
  }
  if (!is_displaced())
    return true;
  give_back();
  return false;
}

bool pool_poller::acquire(driver::condition done) {
  for (backoff wait = lock_backoff; !is_displaced(); wait.pause()) {
    if (owner_.try_acquire_to_poll())
      return true;
    if (done())
      break;
  }
  return false;
}

// Both `asleep_` and what `done` reads are sequentially consistent, so we or `wake` see the other.
bool pool_poller::sleep(driver::condition done) {
  asleep_ = true;
  const bool slept = !done() && owner_.sleep(wakeup_, nullptr);
  asleep_ = false;
  return slept;
}

} // namespace tutti::detail
