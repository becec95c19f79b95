#pragma once

#include "runtime/base/function_ref.hpp"
#include "runtime/progress/idle_policy.hpp"
#include "runtime/progress/poller.hpp"
#include "runtime/progress/progress_lock.hpp"

#include <memory>
#include <span>

namespace tutti::detail {

class fork_handler;

/// Something to do with the progress lock in hand. It must not run users' code.
struct command {
  void (*run)(void* subject);
  void* subject;
};

/// Lends a poller to whichever thread posts or waits, so that a message does not cross threads,
/// and to a thread of its own when none does. Any thread may call any method.
class driver {
public:
  /// A condition that any thread may check, and that comes true by the poller's work.
  using condition = function_ref<bool()>;

  static result<std::unique_ptr<driver>> make(poller& driven, idle_policy idle);
  ~driver();

  /// Runs `work` now if the progress lock is free or this is a callback, else leaves it to the
  /// holder. One thread's commands run in order. Never blocks.
  void submit(command work) {
    submit([work] { work.run(work.subject); }, work);
  }

  /// The same, where `at_once` does what `work` does, with what the caller has at hand.
  void submit(auto at_once, command work) {
    if (!run_if_free(at_once)) [[unlikely]]
      submit_contended(work);
  }

  /// Runs `work` now, like a command, or else returns false.
  bool run_if_free(auto work) {
    if (!progress_lock_.try_replace(progress_lock::free, progress_lock::held)) [[unlikely]]
      return false;
    work();
    let_go(progress_lock::held);
    return true;
  }

  /// Drives the poller, or parks while another thread does, until `done`. If `is_inherited`, it
  /// returns at once.
  void wait_until(condition done);

  /// Takes one step, unless another thread is driving.
  void try_step();

  /// Whether a thread is in `wait_until`.
  bool has_waiter() const { return (progress_lock_.peek() & progress_lock::driven) != 0; }

  /// Whether some thread is running the poller or its actors at this moment.
  bool is_running() const { return (progress_lock_.peek() & progress_lock::held) != 0; }

  /// Whether this thread is inside a callback of any driver, or of this one.
  static bool in_any_callback() { return calling_back_ != nullptr; }
  bool in_callback() const { return calling_back_ == this; }

  /// `wait_until` for one of this driver's callbacks. No other callback runs meanwhile.
  void spin_until(condition done);

  /// Starts the thread that takes over a `takeover_delay` after the application last drove. It
  /// keeps to `cpus`, if any are given and the system allows them.
  result<void> start_progress_thread(std::vector<int> cpus = {});

  /// Starts the one thread that polls for any of `drivers` whose holder stays in a `user_code`.
  static result<void> start_standby_thread(std::span<driver* const> drivers);

  /// `report` is called with the progress lock when such code has returned, with its name and its
  /// time.
  void on_slow_code(std::function<void(const char*, duration)> report) {
    report_slow_code_ = std::move(report);
  }

  /// Makes a forked child's copy of this driver inert: nothing that it is given ever runs.
  void disable_in_forks();

  /// Whether this is such a copy.
  bool is_inherited() const { return inherited_; }

  /// For a host's event loop, which replaces those threads. One thread at a time may call these.
  /// The descriptor is readable when `step_for_host` is due before the time that it last returned.
  result<int> host_descriptor();
  time_point step_for_host();

  /// Ends the threads. As nobody steps any more, whoever submits then runs the callbacks too.
  void retire();

private:
  friend class user_code;

  class wakeup_fd;
  class host_loop;
  class parking;
  class progress_thread;
  class standby_thread;
  struct command_queue;

  /// The thread that sleeps on the armed poller, without the progress lock.
  struct sleeper {
    wakeup_fd* alarm = nullptr;
    const condition* done = nullptr;
    time_point until;
    bool rung = false;
  };

  driver(poller& driven, idle_policy idle);

  void let_go(progress_lock::state bits) {
    poller_.settle(bits == progress_lock::held);
    if (sleeper_.alarm != nullptr || retired_ ||
        !progress_lock_.try_replace(bits, progress_lock::free)) [[unlikely]]
      let_go_slow(bits);
  }

  void let_go_slow(progress_lock::state bits);
  void submit_contended(command work);
  void attend();
  bool step();
  bool step_inline();
  void run_callbacks();
  bool become_driver(condition done);
  bool take_unless_relieved();
  void take_when_free(progress_lock::state obstacles = progress_lock::held);
  void note_visit();
  void take_over();
  bool sleep(wakeup_fd& alarm, const condition* done);
  void check_sleeper();
  void forget_sleeper();
  void begin_user_code();
  void end_user_code(const char* name);
  void return_from_relief(const char* name);
  void end_threads();

  [[gnu::tls_model("initial-exec")]] static inline constinit thread_local driver* calling_back_ =
      nullptr;

  progress_lock progress_lock_;
  /// Counts waits and tests, for the progress thread to see that the application drives.
  std::atomic<unsigned> visits_{0};
  /// Set by the progress thread, since short waits may take long to add up to a look at the
  /// sockets.
  std::atomic<bool> look_due_{false};
  bool retired_ = false;
  /// Whether a callback has the actors run, which must not be entered again.
  bool below_callback_ = false;
  /// Whether a callback is inside a `user_code`. Like the one above, it is that thread's alone.
  bool in_user_code_ = false;
  poller& poller_;
  sleeper sleeper_;
  idle_policy idle_;
  std::unique_ptr<command_queue> commands_;
  std::unique_ptr<wakeup_fd> waiter_wakeup_fd_;
  std::unique_ptr<wakeup_fd> progress_wakeup_fd_;
  std::unique_ptr<parking> parking_;
  std::unique_ptr<progress_thread> progress_;
  std::unique_ptr<host_loop> host_;

  // For the standby thread to see that one round of callbacks lasts, and that users' code runs at
  // all. The second count is odd inside such code.
  std::atomic<unsigned> callback_rounds_{0};
  std::atomic<unsigned> user_code_edges_{0};
  std::shared_ptr<standby_thread> standby_;
  time_point relieved_at_;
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
  driver* lender_ = nullptr;
  const char* name_;
};

} // namespace tutti::detail
