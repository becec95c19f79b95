#pragma once

#include "runtime/base/function_ref.hpp"
#include "runtime/progress/idle_policy.hpp"
#include "runtime/progress/poller.hpp"
#include "runtime/progress/progress_lock.hpp"
#include "runtime/progress/working_set.hpp"

#include <memory>
#include <span>

namespace tutti::detail {

class fork_handler;
class pool_poller;
class worker_pool;

/// Work that runs with the progress lock held. It must not run users' code.
struct command {
  void (*run)(void* subject);
  void* subject;
};

/// Decides which thread runs a poller. A thread that posts or waits runs it itself, so that a
/// message does not cross threads. Any thread may call any method.
///
/// The fast paths are `submit` and `wait_until`: each takes the progress lock, works and releases
/// it. These cover the other cases: `parked_waiters` when several threads wait,
/// `progress_thread`, a `pool_poller` in its place or host_loop.cpp when none does, and
/// `standby_thread` when a callback blocks.
class driver {
public:
  /// What a thread waits for. The poller's work makes it true, and any thread may check it.
  using condition = function_ref<bool()>;

  static result<std::unique_ptr<driver>> make(poller& driven, idle_policy idle);
  ~driver();

  /// Runs `work` now if the progress lock is free or the caller is a callback, else queues it for
  /// the lock's holder. One thread's commands run in order. Never blocks.
  void submit(command work) {
    submit([work] { work.run(work.subject); }, work);
  }

  /// The same, but if the lock is free it calls `at_once` instead of `work`. Both must have the
  /// same effect; `at_once` can be inlined, and can use the caller's variables.
  void submit(auto at_once, command work) {
    if (!run_if_free(at_once)) [[unlikely]]
      submit_contended(work);
  }

  /// Runs `work` like a command if the progress lock is free, else returns false.
  bool run_if_free(auto work) {
    if (!try_acquire_and_run(work)) [[unlikely]]
      return false;
    release(progress_lock::held);
    return true;
  }

  /// The same for work that returns whether it was quiet: it sent nothing, and started and ended no
  /// request. A thread that sleeps on the poller need not hear of that, which saves asking every
  /// source whether it has work.
  void run_quietly_if_free(auto work) {
    bool quiet = false;
    const auto run = [&] { quiet = work(); };
    if (!try_acquire_and_run(run)) [[unlikely]]
      return;
    if (!quiet)
      return release(progress_lock::held);
    poller_.run_actors();
    if (!lock_.try_replace(progress_lock::held, progress_lock::free)) [[unlikely]]
      release_slow(progress_lock::held);
  }

  /// If the progress lock is free, runs `look` like a command. Unless that returns true, it takes
  /// one step and runs it again.
  void look_and_step(auto look) {
    run_if_free([&] {
      if (look())
        return;
      step_for_application();
      look();
    });
  }

  /// Steps the poller until `done`, or parks while another thread steps it. Returns at once if
  /// `is_inherited`.
  void wait_until(condition done);

  /// The same, inlined with its condition, for the waits of every message. In wait_loop.hpp.
  void wait_inline(auto done);

  /// Takes one step, unless another thread is driving.
  void try_step();

  /// One step, without callbacks, from inside the work of `run_quietly_if_free`. The actor whose
  /// handler calls it gets its messages afterwards. Returns false if it may not step now.
  bool step_within_post();

  /// Whether a thread is in `wait_until`.
  bool has_waiter() const { return lock_.has(progress_lock::driven | progress_lock::parked); }

  /// Whether the job's processes on this host outnumber their CPUs.
  bool is_crowded() const { return idle_.yields != 0; }

  /// Whether some thread is running the poller or its actors at this moment.
  bool is_running() const { return lock_.has(progress_lock::held); }

  /// See `progress_lock::fence_by_release`.
  void fence_by_release() const { lock_.fence_by_release(); }

  /// Whether the thread that made the driver is so busy that it takes the lock without atomics.
  bool is_biased() const { return lock_.is_biased(); }

  /// Whether this thread is inside a callback of any driver, or of this one.
  static bool in_any_callback() { return callback_driver_ != nullptr; }
  bool in_callback() const { return callback_driver_ == this; }

  /// `wait_until` for one of this driver's callbacks. No other callback runs meanwhile.
  void spin_until(condition done);

  /// Starts the thread that polls once the application has not done so for a `takeover_delay`. It
  /// is bound to `cpus`, if any are given and the system allows them.
  result<void> start_progress_thread(std::vector<int> cpus = {});

  /// Lets the idle workers of `pool` poll in place of the progress thread or the host's loop, while
  /// the callbacks give them jobs. A pool serves one driver at a time.
  result<void> lend_polling_to(std::shared_ptr<worker_pool> pool);

  /// Tells the driver whose callback this is, if any, that it has given `pool` a job.
  static void note_job_for(const worker_pool& pool) {
    if (driver* const current = callback_driver_;
        current != nullptr && current->served_pool_.load(std::memory_order_relaxed) == &pool)
      count_one(current->jobs_made_);
  }

  const idle_policy& idle() const { return idle_; }

  /// Starts the one thread that polls for any of `drivers` whose holder stays in a `user_code`.
  static result<void> start_standby_thread(std::span<driver* const> drivers);

  /// When users' code returns that made the standby thread take over, `report` gets its name and
  /// how long it took. `report` runs with the progress lock held.
  void on_slow_code(std::function<void(const char*, duration)> report) {
    report_slow_code_ = std::move(report);
  }

  working_set& message_working_set() { return working_set_; }

  /// `list` adds the actors' part to `message_working_set`, with the progress lock held. Set it
  /// before the progress thread starts.
  void on_listing(std::function<void(working_set&)> list) { list_actors_ = std::move(list); }

  /// Makes a forked child's copy of this driver inert: nothing that it is given ever runs.
  void disable_in_forks();

  /// Whether this is a forked child's copy.
  bool is_inherited() const { return inherited_; }

  /// For a host's event loop, which replaces the progress thread. One thread at a time may call
  /// these. `step_for_host` returns when it is due again, and the descriptor is readable if it is
  /// due sooner.
  result<int> host_descriptor();
  time_point step_for_host();

  /// Ends the progress and standby threads. From then on `submit` runs the callbacks too, since
  /// nobody steps any more.
  void retire();

private:
  friend class pool_poller;
  friend class user_code;

  class wakeup_fd;
  class parked_waiters;
  class progress_thread;
  class standby_thread;
  struct command_queue;

  /// The thread that sleeps on the armed poller, without the progress lock. Whoever releases the
  /// lock wakes it if it is `done`, has work, or has a timer due before `until`.
  struct sleeper {
    wakeup_fd* wakeup = nullptr;
    const condition* done = nullptr;
    time_point until;
    bool notified = false;
  };

  /// Who polls while the application does not. `recalled` tells the progress thread or the host's
  /// loop to do so at once.
  enum class background : std::uint8_t { own, lent, recalled };

  driver(poller& driven, idle_policy idle);

  /// For a counter that one thread at a time changes.
  static void count_one(std::atomic<unsigned>& counter) {
    counter.store(counter.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }

  static constexpr unsigned posts_between_steps = 64;

  /// Runs no callback.
  void step_if_only_posting() noexcept;

  bool try_acquire_and_run(auto& work) {
    if (!lock_.try_replace(progress_lock::free, progress_lock::held)) [[unlikely]]
      return false;
    count_one(posts_);
    if (rarely(posts_.load(std::memory_order_relaxed) % posts_between_steps == 0))
      step_if_only_posting();
    // An exception would leave an actor half-way through a message, and the lock held for ever.
    [&]() noexcept { work(); }();
    return true;
  }

  /// Takes the lock, unless another thread holds it or is in charge of the polling.
  bool try_acquire_to_poll() {
    constexpr auto obstacles =
        progress_lock::held | progress_lock::driven | progress_lock::taken_over;
    return lock_.try_set(progress_lock::held, obstacles);
  }

  /// Takes the lock as soon as none of `obstacles` is set.
  void acquire(progress_lock::state obstacles = progress_lock::held);
  bool acquire_unless_taken_over();

  /// Finishes the actors' work and clears `bits`, which are `held` and perhaps `driven`.
  [[gnu::always_inline]] void release(progress_lock::state bits) {
    poller_.settle(bits == progress_lock::held);
    if (rarely(sleeper_.wakeup != nullptr) || rarely(retired_) ||
        rarely(!lock_.try_replace(bits, progress_lock::free)))
      release_slow(bits);
  }

  /// Also runs the commands that other threads have queued, and wakes the threads that need it.
  void release_slow(progress_lock::state bits);

  void submit_contended(command work);
  void run_queued_commands();

  /// Runs queued commands, one step of the poller and the callbacks. Returns whether any worked.
  bool step();
  bool step_inline();
  void step_for_application();
  void run_callbacks(void (poller::*which)() = &poller::run_callbacks);

  /// `step` for a worker, which leaves the host's callbacks to the host's loop.
  bool step_beside_host();

  /// For a thread that sleeps in a loop of its own. Steps until a step finds no work or
  /// `most_steps` are taken, and makes that thread the sleeper. Returns true if work may be left.
  bool step_briefly(int most_steps, wakeup_fd& wakeup);

  /// Parks until this thread has the lock and `driven` (true), or until `done` (false).
  bool become_driver(condition done);
  void wake_successor_if_needed(progress_lock::state seen);
  void wake_finished_waiters();

  /// Sleeps as the polling waiter, unless there is work, and returns with the lock.
  void sleep_as_waiter(condition done);

  /// Releases the lock, and leaves the polling to the background until `done`.
  void step_aside(condition done);

  /// Has the progress thread poll at once, if the background is in the state `from`.
  void recall_polling(background from);

  /// Tells the progress thread that the application polls.
  void note_application_poll();
  void resume_application_polling();
  void list_working_set();

  /// Returns false at once if the poller has work. Otherwise it releases the lock, so that a post
  /// need not wake this thread, sleeps, and returns true without the lock.
  bool sleep(wakeup_fd& wakeup, const condition* done);
  void wake_sleeper_if_needed();
  void clear_sleeper();

  bool try_acquire_for_host();
  void show_poller_to_host(bool wanted);

  void begin_user_code();
  void end_user_code(const char* name);
  void return_after_takeover(const char* name);
  void end_threads();

  /// The driver whose callbacks this thread is running, if any.
  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local driver* callback_driver_ =
      nullptr;

  progress_lock lock_;
  /// Counts waits and tests, for the progress thread to see that the application drives.
  std::atomic<unsigned> application_polls_{0};
  /// Counts commands, for that thread to see that the application is in a hurry.
  std::atomic<unsigned> posts_{0};
  /// Counts the jobs that callbacks have given to `served_pool_`.
  std::atomic<unsigned> jobs_made_{0};
  /// Makes the application's next wait check descriptors and timers. The progress thread sets it,
  /// since very short waits take long to reach the step that checks them anyway.
  std::atomic<bool> event_check_due_{false};
  /// Whether that thread has seen a descriptor ready. If not, the wait saves the system call.
  std::atomic<bool> descriptor_ready_{false};
  /// The progress thread sets it while the application posts in a hurry, and does not wait.
  std::atomic<bool> posts_step_{false};
  /// Whether a progress thread was started. Unlike `progress_`, any thread may read it.
  bool has_thread_ = false;
  bool retired_ = false;
  /// Whether the actors are running from inside a callback. They must not be entered again.
  bool actors_running_ = false;
  /// Whether a callback is inside a `user_code`. Only the callback's thread uses these two flags.
  bool in_user_code_ = false;
  poller& poller_;
  sleeper sleeper_;
  idle_policy idle_;
  working_set working_set_;
  std::function<void(working_set&)> list_actors_;
  std::unique_ptr<command_queue> commands_;
  std::unique_ptr<wakeup_fd> waiter_wakeup_;
  std::unique_ptr<wakeup_fd> progress_wakeup_;
  std::unique_ptr<parked_waiters> parked_;
  std::unique_ptr<progress_thread> progress_;
  /// Where a wait last ran that found `event_check_due_`, or -1.
  std::atomic<int> application_cpu_{-1};
  std::atomic<background> background_{background::own};
  std::atomic<const worker_pool*> served_pool_{nullptr};
  std::unique_ptr<pool_poller> pool_poller_;
  /// An epoll set of `progress_wakeup_` and the poller's descriptor. Made when first asked for.
  unique_fd host_epoll_;
  std::atomic<bool> has_host_{false};
  bool host_sees_poller_ = true;

  // The standby thread watches these for a round of callbacks that lasts. The second counts entries
  // into users' code and exits from it, and so is odd inside.
  std::atomic<unsigned> callback_rounds_{0};
  std::atomic<unsigned> user_code_edges_{0};
  std::shared_ptr<standby_thread> standby_;
  time_point taken_over_at_;
  std::function<void(const char*, duration)> report_slow_code_;

  bool inherited_ = false;
  std::unique_ptr<fork_handler> on_fork_;
};

/// Marks the part of a callback that is users' code, and so may block or compute for any time. If
/// it does, the standby thread runs the actors meanwhile, but no callback. So that part must reach
/// the actors' state only through the driver. Outside a callback, this does nothing.
class user_code {
public:
  /// `name` is for the warning that it was slow, such as "an active handler". Null has none.
  explicit user_code(const char* name);
  user_code(const user_code&) = delete;
  user_code& operator=(const user_code&) = delete;
  ~user_code();

private:
  driver* driver_ = nullptr;
  const char* name_;
};

} // namespace tutti::detail
