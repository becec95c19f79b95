#include "runtime/progress/worker_pool.hpp"

#include "runtime/progress/pool_poller.hpp"
#include "runtime/topology/topology.hpp"

#include <array>

#include <pthread.h>

namespace tutti::detail {

namespace {

using namespace std::chrono_literals;

// The newest job runs first, while its message is in the cache, and so that a tree of spawns is
// walked in depth. Now and then it goes last instead, or two actors could keep a worker for ever.
constexpr unsigned jobs_between_fair_ones = 64;
constexpr unsigned turns_between_shared_jobs = 16;

// A worker must not look slow for long after such turns have ended.
constexpr duration longest_counted_turn = 1ms;

// A worker that has had no rest for long shares a much smaller backlog, since the worker that it
// wakes will stay awake.
constexpr duration time_until_overworked = 1ms;
constexpr duration patience_when_overworked = 15us;

// Turns this short are mostly the passing of messages, which keeps the host's other ranks busy too.
constexpr duration short_turn = 3us;

constexpr duration quiet_before_watch_ends = 100ms;

// An actor that ends may wake others, which then end too.
constexpr std::ptrdiff_t spare_turns_at_stop = 1024;

time_point now() {
  return std::chrono::steady_clock::now();
}

} // namespace

struct worker_pool::worker {
  explicit worker(worker_pool& owner) : pool(owner) {}

  /// How much work it lets wait while other workers are idle.
  duration longest_backlog() const {
    const bool overworked = since.load(std::memory_order_relaxed) - rested > time_until_overworked;
    return overworked ? patience_when_overworked : patience;
  }

  // The median keeps a turn in which the thread was descheduled from counting.
  void note_turn(duration took) {
    const auto [shorter, longer] = std::minmax(last_turns[0], last_turns[1]);
    usual_turn += (std::clamp(took, shorter, longer) - usual_turn) / 4;
    last_turns = {last_turns[1], std::min(took, longest_counted_turn)};
  }

  worker_pool& pool;
  job_queue jobs;
  /// When its turn began, or else when it last had one.
  std::atomic<time_point> since{now()};
  /// The watchdog has found that its turn lasts.
  std::atomic<bool> overdue{false};

  // Only its own thread uses these.
  duration usual_turn{};
  std::array<duration, 2> last_turns{};
  /// When it last had to wait for a job.
  time_point rested = now();
  bool in_turn = false;
  unsigned jobs_made = 0;
  unsigned turns = 0;
  // It yields soon, since its jobs come from a thread that may need this CPU.
  adaptive_idler spinning{{.spin = adaptive_idler::longest_spin, .yield_after = 2us}};

  // The pool's mutex guards these.
  bool asleep = false;
  std::condition_variable woken;
  std::thread thread;
};

/// Holds the pool's mutex. A thread that is woken often takes the waker's CPU at once, and so must
/// not find the mutex held.
class worker_pool::lock {
public:
  explicit lock(worker_pool& pool) : pool_(pool), held_(pool.mutex_) {}
  lock(const lock&) = delete;
  ~lock() { release(); }

  void while_released(auto work) {
    release();
    work();
    held_.lock();
  }

  /// For waiting on a condition variable.
  std::unique_lock<std::mutex>& plain() {
    for (worker* each : std::exchange(pool_.to_notify_, {}))
      each->woken.notify_one();
    return held_;
  }

private:
  void release() {
    const auto due = std::exchange(pool_.to_notify_, {});
    held_.unlock();
    for (worker* each : due)
      each->woken.notify_one();
  }

  worker_pool& pool_;
  std::unique_lock<std::mutex> held_;
};

constinit thread_local worker_pool::worker* worker_pool::current_ = nullptr;

worker_pool::worker_pool(host& owner) : host_(owner) {}

worker_pool::~worker_pool() = default;

int worker_pool::start(std::size_t most_workers) {
  const lock held{*this};
  most_workers_ = std::max<std::size_t>(most_workers, 1);
  cpus_ = allowed_cpus();
  may_spin_ = cpus_.size() > 1;
  cpu_share_ = cpus_.size();
  ::pthread_sigmask(SIG_BLOCK, nullptr, &signal_mask_);
  return add_worker();
}

int worker_pool::add_worker() {
  worker& added = *workers_.emplace_back(std::make_unique<worker>(*this));
  try {
    added.thread = host_.start_worker([this, &added] { work(added); });
  } catch (const std::system_error& refused) {
    workers_.pop_back();
    return refused.code().value();
  }
  ++searching_;
  return 0;
}

void worker_pool::stop() {
  lock held{*this};
  auto waiting = shared_.size();
  for (const auto& each : workers_)
    waiting += each->jobs.size();
  turns_until_stop_ = static_cast<std::ptrdiff_t>(waiting) + spare_turns_at_stop;
  stopping_ = true;
  while (rouse()) {
  }
  interrupt_poller();
  held.while_released([this] {
    for (const auto& each : workers_)
      each->thread.join();
  });
  for (const auto& each : workers_)
    each->jobs.move_to(shared_, SIZE_MAX);
  give_polling_back();
}

bool worker_pool::attach(pool_poller& duty) {
  const lock held{*this};
  // The poller runs callbacks, and one of those may wait for an actor.
  if (duty_ != nullptr || most_workers_ < 2)
    return false;
  duty_ = &duty;
  return true;
}

void worker_pool::detach() {
  lock held{*this};
  interrupt_poller();
  pool_poller& leaving = *std::exchange(duty_, nullptr);
  poller_left_.wait(held.plain(), [this] { return poller_ == nullptr; });
  unattended_ = false;
  leaving.give_back();
}

// -- Running -------------------------------------------------------------------------------------

void worker_pool::schedule(job added) {
  driver::note_job_for(*this);
  worker* const self = current_;
  // A turn that runs callbacks is waiting for a request.
  if (self == nullptr || &self->pool != this ||
      (self->in_turn && (self->overdue || driver::in_any_callback())))
    return share(added);
  self->jobs.push(added, self->in_turn && ++self->jobs_made % jobs_between_fair_ones != 0);
  if (self->in_turn || !watch_wanted_)
    relieve(*self);
}

void worker_pool::share(job added) {
  const lock held{*this};
  shared_.push(added);
  // The poller may be held up in a callback.
  if (poller_ != nullptr)
    watch_wanted_ = true;
  fill_roles();
}

void worker_pool::work(worker& self) {
  // Any thread may have started this one.
  if (allowed_cpus() != cpus_)
    confine_this_thread(cpus_);
  ::pthread_sigmask(SIG_SETMASK, &signal_mask_, nullptr);
  current_ = &self;
  {
    lock held{*this};
    idle(self, held);
  }
  while (const job next = next_job(self)) {
    const time_point start = self.since.load(std::memory_order_relaxed);
    self.overdue.store(false, std::memory_order_relaxed);
    self.in_turn = true;
    relieve(self);
    const bool again = host_.run(next);
    self.in_turn = false;
    const time_point end = now();
    self.since.store(end, std::memory_order_relaxed);
    self.note_turn(end - start);
    if (again)
      self.jobs.push(next);
  }
  current_ = nullptr;
}

/// Null if the worker is to end.
worker_pool::job worker_pool::next_job(worker& self) {
  if (stopping_) [[unlikely]] {
    take_shared(self);
    return --turns_until_stop_ >= 0 ? self.jobs.pop() : nullptr;
  }
  if (++self.turns % turns_between_shared_jobs == 0)
    take_shared(self);
  job next = self.jobs.pop();
  while (next == nullptr) {
    lock held{*this};
    --busy_;
    ++searching_;
    idle(self, held);
    if (next = self.jobs.pop(); stopping_)
      break;
  }
  return next;
}

void worker_pool::take_shared(worker& self) {
  const auto fitting = patience / std::max<duration>(self.usual_turn, 1us);
  shared_.move_to(self.jobs, std::max<std::size_t>(static_cast<std::size_t>(fitting), 1));
}

bool worker_pool::could_use_help(const worker& self) const {
  return busy_ < (self.usual_turn > short_turn ? most_workers_
                                               : std::min(most_workers_, cpu_share_.load()));
}

/// Sees to it that neither the worker's jobs nor the polling wait for long behind its turn.
void worker_pool::relieve(worker& self) {
  const auto waiting = self.jobs.size();
  if (waiting == 0 && !unattended_)
    return;
  const bool slow = self.in_turn && self.usual_turn > patience && unattended_;
  const bool behind =
      self.in_turn && waiting != 0 &&
      self.usual_turn * static_cast<duration::rep>(waiting + 1) > self.longest_backlog() &&
      could_use_help(self) && shared_.empty();
  if (watch_wanted_ && !slow && !behind) [[likely]]
    return;
  const lock held{*this};
  watch_wanted_ = true;
  if (slow)
    give_polling_back();
  if (behind)
    self.jobs.move_to(shared_, (waiting + 1) / 2);
  fill_roles();
}

// -- Idling --------------------------------------------------------------------------------------

/// Takes a worker that counts as searching, and returns when it has a job and counts as busy.
void worker_pool::idle(worker& self, lock& held) {
  bool has_rested = false;
  for (take_shared(self); self.jobs.empty() && !stopping_; take_shared(self)) {
    const bool unwatched = watch_wanted_ && watchdog_ == nullptr;
    if (!(unwatched && searching_ == 1) && poll(self, held)) {
      has_rested |= duty_ == nullptr || duty_->has_waited();
      continue;
    }
    has_rested = true;
    if (unwatched) {
      watch(self, held);
    } else if (!spin(self, held)) {
      parked_.push_back(&self);
      sleep(self, held, duration::max());
    }
  }
  self.spinning.reset();
  last_busy_ = now();
  self.since.store(last_busy_, std::memory_order_relaxed);
  if (has_rested)
    self.rested = last_busy_;
  unattended_since_ = std::min(unattended_since_, last_busy_);
  --searching_;
  ++busy_;
  fill_roles();
}

/// Returns false if it has not been the poller, and so has kept the mutex all along.
bool worker_pool::poll(worker& self, lock& held) {
  if (duty_ == nullptr || poller_ != nullptr)
    return false;
  if (unattended_ && last_poller_ != &self && !could_use_help(self))
    return false;
  pool_poller& duty = *duty_;
  unattended_ = false;
  if (!duty.claim())
    return false;
  poller_ = last_poller_ = &self;
  poller_interrupted_ = false;
  --searching_;
  bool kept = false;
  held.while_released(
      [&] { kept = duty.poll_until([&] { return poller_interrupted_ || !self.jobs.empty(); }); });
  ++searching_;
  poller_ = nullptr;
  unattended_ = kept && duty_ != nullptr;
  unattended_since_ = time_point::max();
  if (duty_ == nullptr)
    poller_left_.notify_all();
  return true;
}

/// Returns false if it has kept the mutex all along.
bool worker_pool::spin(worker& self, lock& held) {
  if (!may_spin_ || poller_ != nullptr || searching_ > 1 || !self.spinning.linger())
    return false;
  held.while_released([&] {
    while (shared_.empty() && self.spinning.linger()) {
    }
  });
  return true;
}

void worker_pool::watch(worker& self, lock& held) {
  watchdog_ = &self;
  for (bool found = rescue(); !found && watchdog_ == &self; found = rescue()) {
    if (busy_ == 0 && now() - last_busy_ > quiet_before_watch_ends) {
      // The poller adds to its jobs without the mutex, and looks at this flag afterwards.
      watch_wanted_ = false;
      if (poller_ == nullptr || poller_->jobs.empty())
        break;
      watch_wanted_ = true;
    }
    watch_interval_.lengthen();
    sleep(self, held, watch_interval_.current());
  }
  if (watchdog_ == &self)
    watchdog_ = nullptr;
}

/// Frees what waits behind a turn that lasts. Returns whether there are jobs for anybody to take.
bool worker_pool::rescue() {
  const time_point overdue_before = now() - patience;
  if (unattended_ && unattended_since_ < overdue_before) {
    give_polling_back();
    watch_interval_.reset();
  }
  for (const auto& each : workers_) {
    if (!each->jobs.empty() && each->since.load(std::memory_order_relaxed) < overdue_before) {
      each->overdue = true;
      each->jobs.move_to(shared_, SIZE_MAX);
      watch_interval_.reset();
    }
  }
  return !shared_.empty();
}

void worker_pool::sleep(worker& self, lock& held, duration limit) {
  self.asleep = true;
  // A worker that leaves the polling for a job sets the time. One that has not leaves it to nobody.
  if (--searching_ == 0 && unattended_since_ == time_point::max())
    give_polling_back();
  const auto woken = [&] { return !self.asleep; };
  if (limit == duration::max()) {
    self.woken.wait(held.plain(), woken);
  } else if (!self.woken.wait_for(held.plain(), limit, woken)) {
    self.asleep = false;
    ++searching_;
  }
}

// -- Finding workers -----------------------------------------------------------------------------

/// Makes sure that a worker is coming for the shared jobs, and another for the watch.
void worker_pool::fill_roles() {
  std::size_t promised = 0;
  if (!shared_.empty()) {
    if (searching_ == 0 && poller_ != nullptr)
      interrupt_poller();
    else if (searching_ != 0 || rouse())
      promised = 1;
  }
  if (!watch_wanted_ || watchdog_ != nullptr || searching_ > promised || rouse())
    return;
  interrupt_poller();
  give_polling_back();
}

/// Wakes or starts a worker, if it can.
bool worker_pool::rouse() {
  if (!parked_.empty()) {
    wake(*parked_.back());
    parked_.pop_back();
  } else if (watchdog_ != nullptr) {
    wake(*std::exchange(watchdog_, nullptr));
  } else {
    return !stopping_ && workers_.size() < most_workers_ && add_worker() == 0;
  }
  return true;
}

void worker_pool::wake(worker& sleeper) {
  sleeper.asleep = false;
  ++searching_;
  to_notify_.push_back(&sleeper);
}

void worker_pool::interrupt_poller() {
  if (poller_ != nullptr && !poller_interrupted_.exchange(true))
    duty_->wake();
}

void worker_pool::give_polling_back() {
  if (unattended_.exchange(false))
    duty_->give_back();
}

} // namespace tutti::detail
