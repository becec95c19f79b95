#include "runtime/progress/pool_poller.hpp"

#include "runtime/base/waiting.hpp"
#include "runtime/progress/worker_pool.hpp"

namespace tutti::detail {

namespace {

// The poller counts steps between its checks of descriptors and timers, and a busy worker takes
// few.
constexpr duration event_check_interval = std::chrono::microseconds{250};

} // namespace

// The threads of hosts' loops are often woken onto the CPU of a worker, and must not wait for it.
idle_policy pool_poller::policy_for(const driver& owner) {
  idle_policy policy = owner.idle_;
  if (!owner.has_thread_)
    policy.yield_after = {};
  return policy;
}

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

void pool_poller::step_down() {
  polls_seen_ = owner_.application_polls_.load(std::memory_order_relaxed);
  jobs_seen_ = owner_.jobs_made_.load(std::memory_order_relaxed);
  give_back();
}

bool pool_poller::claim() {
  if (is_displaced() || owner_.jobs_made_.load(std::memory_order_relaxed) == jobs_seen_) {
    step_down();
    return false;
  }
  if (!owner_.has_thread_) {
    idle_.reset();
    if (!owner_.has_host_ || !idle_.linger()) {
      step_down();
      return false;
    }
  }
  if (owner_.background_.load(std::memory_order_relaxed) != driver::background::lent) {
    owner_.background_ = driver::background::lent;
    if (!owner_.has_thread_)
      owner_.progress_wakeup_->notify();
  }
  return true;
}

bool pool_poller::poll_until(driver::condition done) {
  has_waited_ = false;
  if (!owner_.has_thread_)
    return spin_for_host(done);
  for (bool slept = false; acquire(done); slept = true) {
    begin_polling(slept);
    for (bool holds_lock = true; holds_lock;) {
      if (done() || is_displaced()) {
        owner_.release(progress_lock::held);
        idle_.reset();
        return true;
      }
      if (owner_.step())
        idle_.reset();
      else if (!linger())
        holds_lock = !sleep(done);
    }
  }
  if (!is_displaced())
    return true;
  give_back();
  return false;
}

bool pool_poller::spin_for_host(driver::condition done) {
  bool kept = acquire(done);
  if (kept) {
    begin_polling(false);
    const poller& loop = owner_.poller_;
    while (kept && !done()) {
      const bool worked = owner_.step_beside_host();
      if (worked)
        idle_.reset();
      kept = (worked || linger()) && !is_displaced() &&
             (!loop.has_callbacks() || loop.next_callback_suits_a_worker());
    }
    owner_.release(progress_lock::held);
  }
  if (!kept)
    step_down();
  return kept;
}

void pool_poller::begin_polling(bool has_slept) {
  owner_.clear_sleeper();
  if (const auto now = owner_.poller_.now(); has_slept || now >= next_event_check_) {
    next_event_check_ = now + event_check_interval;
    owner_.poller_.check_events_soon();
  }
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
