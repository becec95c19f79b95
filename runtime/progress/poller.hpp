#pragma once

#include "runtime/base/branch_hints.hpp"
#include "runtime/base/clock.hpp"
#include "runtime/base/intrusive.hpp"
#include "runtime/base/os.hpp"
#include "runtime/progress/lasting_memory.hpp"

#include <boost/intrusive/set.hpp>

#include <functional>
#include <memory>
#include <optional>
#include <vector>

namespace tutti::detail {

class poller;
class working_set;

/// A completion queue, such as a transport. Its methods post into mailboxes, and never block.
class source {
public:
  virtual ~source() = default;

  /// Does a bounded amount of work, and returns whether there was any.
  virtual bool poll() = 0;

  /// Makes new work wake a watched descriptor. Returns false if there is work already.
  virtual bool arm() = 0;
  virtual void disarm() {}

  /// Adds what a `poll` reads.
  virtual void list_working_set(working_set& /*out*/) const {}

  /// A source with nothing to poll clears this, and then costs a step nothing.
  bool wants_polling = true;
};

/// A channel that has something left to do once the actors have finished sending.
class flushable {
public:
  virtual ~flushable() = default;

  /// If `more_may_follow`, a burst may be held back until the next step.
  virtual void flush(bool more_may_follow) = 0;

private:
  friend class poller;
  flushable* next_ = nullptr;
  bool dirty_ = false;
};

/// An actor with messages in its mailbox.
class runnable {
public:
  virtual ~runnable() = default;
  virtual void run() = 0;

private:
  friend class poller;
  runnable* next_ = nullptr;
};

/// Work that may run users' code, which it marks with a `user_code`. Callbacks run apart from the
/// actors, so that posting never calls them.
class callback : public list_member {
public:
  virtual ~callback() = default;
  virtual void call() noexcept = 0;

  /// Whether it only serves ordinary actors, and so need not run on the thread of a host's loop.
  virtual bool suits_a_worker() const { return false; }
};

/// Work that is put off to the next step, to keep this one short.
struct deferred_task : list_member {
  explicit deferred_task(std::function<void()> work) : action(std::move(work)) {}
  std::function<void()> action;
};

/// Fires once, unless it is destroyed or stopped first.
class timer : public boost::intrusive::set_base_hook<
                  boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
public:
  explicit timer(std::function<void()> action) : action_(std::move(action)) {}

  void stop() { unlink(); }

  friend bool operator<(const timer& a, const timer& b) { return a.due_ < b.due_; }

private:
  friend class poller;
  time_point due_;
  std::function<void()> action_;
};

/// A descriptor that the poller watches. It must not be destroyed by any watch's action: see
/// `poller::dispose`.
class watch : public list_member {
public:
  /// `action` gets the `EPOLL*` events.
  watch(poller& owner, unique_fd fd, std::function<void(std::uint32_t)> action);
  ~watch();

  int fd() const { return fd_.get(); }

  /// Sets the events of interest. With none, not even a hang-up is reported. If the kernel has no
  /// room for another watch, the poller checks the descriptor on a timer until it has.
  void await(std::uint32_t events);

private:
  friend class poller;

  bool update_epoll(int change, std::uint32_t events);

  poller& owner_;
  unique_fd fd_;
  std::uint32_t events_ = 0;
  std::function<void(std::uint32_t)> action_;
};

/// The event loop of a node's actors. It has no thread of its own. Only one thread at a time may
/// use it, which `driver` ensures.
class poller {
public:
  static result<std::unique_ptr<poller>> make(const clock& time);

  /// Polls every source once and runs the actors until their mailboxes are empty. Returns whether
  /// anything happened. Each source yields a bounded batch, and finds the mailboxes empty.
  [[gnu::always_inline]] bool step() {
    if (--steps_to_check_ <= 0) [[unlikely]]
      return step_with_event_check();
    return poll_and_run();
  }

  /// Runs the actors that are ready and flushes what they sent, without polling.
  [[gnu::always_inline]] void settle(bool more_may_follow) {
    run_actors();
    while (rarely(dirty_ != nullptr)) {
      flushable* const next = dirty_;
      dirty_ = next->next_;
      next->dirty_ = false;
      next->flush(more_may_follow);
      run_actors();
    }
  }

  /// The actor readied last runs first, so a message goes all the way while it is in the cache.
  [[gnu::always_inline]] void run_actors() {
    while (rarely(ready_ != nullptr)) {
      runnable* const next = ready_;
      ready_ = next->next_;
      next->run();
    }
  }

  /// Runs `likely` if it is next anyway. Hosts that guard against Spectre mispredict every virtual
  /// call whose target changes, at 10 ns or more each, and this call is direct.
  template <class Actor>
  void run_if_next(Actor& likely) {
    if (ready_ == &likely) [[likely]] {
      ready_ = ready_->next_;
      likely.Actor::run();
    }
  }

  /// Whether callbacks are ready to run. None is while another runs, though the standby thread may
  /// step meanwhile.
  bool has_callbacks() const { return rarely(!callbacks_.empty()) && !in_callbacks_; }

  /// Runs the callbacks that are queued now.
  void run_callbacks();

  /// The same, but only up to the first that does not suit a worker.
  void run_workers_callbacks();
  bool next_callback_suits_a_worker() const { return callbacks_.front().suits_a_worker(); }

  /// Prepares for a sleep, so that new work makes `descriptor()` readable. Returns false if there
  /// is work already.
  bool arm();
  void disarm();
  int descriptor() const { return epoll_.get(); }

  /// When the first timer is due, or `time_point::max()`.
  time_point next_timer() const;

  /// Makes the next step check descriptors and timers, which most steps leave out.
  void check_events_soon() {
    check_events_after(0);
    next_descriptor_check_ = {};
  }

  /// Makes the next step check only timers, since another thread has just seen no descriptor ready.
  void check_timers_soon() {
    check_events_after(0);
    last_descriptor_check_ = now();
  }

  time_point now() const { return clock_.now(); }

  std::uint64_t steps() const { return steps_at_check_ - steps_to_check_; }

  /// The longest step, with its callbacks, of those that were timed (about one in 100 µs) or given
  /// to `note_step`.
  duration longest_step() const { return longest_step_; }
  void note_step(duration took) { longest_step_ = std::max(longest_step_, took); }

  /// Adds what a step reads.
  void list_working_set(working_set& out) const;

  lasting_memory& lasting_ranges() { return lasting_ranges_; }

  void add(source& added) { sources_.push_back(&added); }
  void remove(source& removed) { std::erase(sources_, &removed); }

  /// Runs `actor` before the current step or post ends. It must not be scheduled already.
  void schedule(runnable& actor) {
    actor.next_ = ready_;
    ready_ = &actor;
  }

  /// Flushes `channel` once the actors have run.
  void flush_soon(flushable& channel) {
    if (!std::exchange(channel.dirty_, true))
      channel.next_ = std::exchange(dirty_, &channel);
  }

  /// Cancels `flush_soon`, for a channel's destructor.
  void forget(flushable& channel);

  /// Rises with all the work that this process makes for itself: frames to its own rank, and
  /// deferred tasks. Once two steps have left it alone, only others can cause more.
  std::uint64_t local_work() const { return local_work_; }
  void note_local_work() { ++local_work_; }

  void defer(deferred_task& work) {
    note_local_work();
    defer_uncounted(work);
  }

  /// For a task that only watches `local_work`.
  void defer_uncounted(deferred_task& work) {
    if (!work.is_linked())
      deferred_tasks_.push_back(work);
  }

  void call_later(callback& code) {
    if (!code.is_linked())
      callbacks_.push_back(code);
  }

  /// Starts or restarts a timer.
  void start(timer& started, duration delay);

  /// Destroys `garbage` once no mailbox or stack frame can refer to it.
  void dispose(std::shared_ptr<void> garbage);

  /// Destroys the disposed objects now, as the end of each step does.
  void collect_garbage();

private:
  friend class watch;

  poller(const clock& time, unique_fd epoll);

  [[gnu::always_inline]] bool poll_and_run() {
    bool worked = false;
    for (source* each : sources_)
      worked |= usually(each->wants_polling) && each->poll();
    settle(false);
    // Bulk copies come last, so that small messages pass them.
    if (rarely(!deferred_tasks_.empty()) || rarely(!garbage_.empty())) {
      run_deferred_tasks();
      worked = true;
    }
    return worked;
  }

  void check_events_after(int steps) {
    steps_at_check_ += steps - std::exchange(steps_to_check_, steps);
  }

  bool step_with_event_check();
  bool check_events(time_point time);
  bool dispatch_events();
  void poll_by_timer(watch& refused);
  void poll_refused();
  void run_deferred_tasks();
  void call(linked_list<callback>& due);

  runnable* ready_ = nullptr;
  flushable* dirty_ = nullptr;
  int steps_to_check_ = 0;
  std::vector<source*> sources_;
  linked_list<deferred_task> deferred_tasks_;
  std::uint64_t local_work_ = 0;
  linked_list<callback> callbacks_;
  const clock& clock_;
  unique_fd epoll_;
  int watches_ = 0;
  time_point next_descriptor_check_;
  time_point last_descriptor_check_;
  time_point last_check_;
  boost::intrusive::multiset<timer, boost::intrusive::constant_time_size<false>> timers_;
  std::vector<std::shared_ptr<void>> garbage_;
  /// The count of steps once `steps_to_check_` is 0, so that a step need not count itself.
  std::int64_t steps_at_check_ = 0;
  time_point next_sample_;
  /// How long the last step took, if it was timed and its callbacks have yet to run.
  std::optional<duration> sampled_;
  duration longest_step_{};
  bool in_callbacks_ = false;
  /// The watches that `epoll` has no room for.
  linked_list<watch> refused_;
  duration refused_interval_{};
  timer next_refused_poll_{[this] { poll_refused(); }};
  lasting_memory lasting_ranges_;
};

} // namespace tutti::detail
