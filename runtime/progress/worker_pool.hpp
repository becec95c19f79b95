#pragma once

#include "runtime/progress/idle_policy.hpp"
#include "runtime/progress/job_queue.hpp"

#include <condition_variable>
#include <csignal>
#include <functional>
#include <thread>

namespace tutti::detail {

class pool_poller;

/// The threads that run ordinary actors. A *job* is an actor with messages, and a *turn* one run of
/// it, which may take any time. Any thread may call any method.
///
/// Waking a thread costs as much as dozens of short turns. So a worker keeps the jobs that it
/// makes, and shares them only once they add up to more than `patience`. Two idle workers have
/// roles:
///
/// - The *poller* polls for a node, through a `pool_poller`, and itself runs the jobs that this
/// makes.
/// - The *watchdog* looks every few milliseconds for a turn that lasts. It frees the jobs that wait
///   behind it, and hands the polling back to the node's progress thread.
class worker_pool {
public:
  using job = job_queue::job;

  static constexpr duration patience = std::chrono::microseconds{200};

  /// What the pool needs to know of the actor system. It must outlive `stop`.
  class host {
  public:
    /// Runs one turn, and returns whether the job wants another.
    virtual bool run(job next) = 0;

    /// Throws `std::system_error` if there is no thread to be had.
    virtual std::thread start_worker(std::function<void()> body) = 0;

  protected:
    ~host() = default;
  };

  explicit worker_pool(host& owner);
  ~worker_pool();

  /// Starts one worker, and the others when they are needed. They all get this thread's CPUs and
  /// signal mask. Returns 0, or the `errno` value with which the thread was refused.
  int start(std::size_t most_workers);

  void schedule(job added);

  /// Lets the workers run about the jobs that there are now, and ends them.
  void stop();

  /// After `stop`: a job that has not run, or null.
  job take_leftover() { return shared_.pop(); }

  /// Tells the pool how scarce CPUs are.
  void follow(const idle_policy& policy) {
    may_spin_ = may_spin_ && policy.spin != duration::zero();
    cpu_share_ = std::min(cpu_share_.load(), policy.cpu_share);
  }

  /// Fails if the pool has a `pool_poller` already, or too few workers to spare one.
  bool attach(pool_poller& duty);

  /// Returns once no worker uses it.
  void detach();

private:
  struct worker;
  class lock;

  void work(worker& self);
  job next_job(worker& self);
  void relieve(worker& self);
  bool could_use_help(const worker& self) const;
  void share(job added);

  // These need `mutex_`.
  void take_shared(worker& self);
  void idle(worker& self, lock& held);
  bool poll(worker& self, lock& held);
  bool spin(worker& self, lock& held);
  void watch(worker& self, lock& held);
  bool rescue();
  void sleep(worker& self, lock& held, duration limit);
  void fill_roles();
  bool rouse();
  void wake(worker& sleeper);
  void interrupt_poller();
  void give_polling_back();
  int add_worker();

  /// The worker that this thread is, of whichever pool.
  static constinit thread_local worker* current_;

  host& host_;
  /// The jobs that any worker may take.
  job_queue shared_;
  std::atomic<bool> may_spin_{true};
  std::atomic<std::size_t> cpu_share_{1};

  /// Guards what follows. The atomics may also be read without it.
  std::mutex mutex_;
  std::size_t most_workers_ = 0;
  std::vector<int> cpus_;
  sigset_t signal_mask_{};
  std::vector<std::unique_ptr<worker>> workers_;
  /// The workers that sleep and have no role, the latest last.
  std::vector<worker*> parked_;
  /// The workers that have been woken, and are notified when the mutex is released.
  std::vector<worker*> to_notify_;
  std::atomic<std::size_t> busy_{0};
  /// How many idle workers are awake or have been woken, not counting the poller.
  std::size_t searching_ = 0;

  pool_poller* duty_ = nullptr;
  worker* poller_ = nullptr;
  worker* last_poller_ = nullptr;
  std::atomic<bool> poller_interrupted_{false};
  std::condition_variable poller_left_;
  /// Whether the pool has the polling, but no worker polls.
  std::atomic<bool> unattended_{false};
  time_point unattended_since_;

  worker* watchdog_ = nullptr;
  std::atomic<bool> watch_wanted_{false};
  takeover_delay watch_interval_;
  time_point last_busy_;

  std::atomic<bool> stopping_{false};
  std::atomic<std::ptrdiff_t> turns_until_stop_{0};
};

} // namespace tutti::detail
