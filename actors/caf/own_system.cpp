#include "actors/caf/own_system.hpp"

#include "actors/caf/logger_guard.hpp"
#include "actors/core/default_log.hpp"
#include "actors/core/leak_on_purpose.hpp"
#include "actors/core/node_context.hpp"

#include <tutti/node.hpp>

#include <caf/actor_registry.hpp>
#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <fmt/chrono.h>
#if !TUTTI_CAF_1
#include <caf/detail/thread_safe_actor_clock.hpp>
#include <caf/execution_unit.hpp>
#include <caf/logger.hpp>
#include <caf/scheduler/abstract_coordinator.hpp>
#endif

#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>

#include <pthread.h>

namespace tutti::detail {

namespace {

// CAF aborts or hangs if it is refused a thread as it starts, and most programs never spawn an
// actor in this system. So its workers sleep when idle, and on CAF 0.17 start only as they are
// needed.
//
// `try_threads_for_system` comes before the system is made, and `thread_error_of` after. Each
// returns 0, or the `errno` value with which a thread was refused.

#if TUTTI_CAF_1

// The workers of CAF's default policy, work stealing, never stop polling.
void use_lean_scheduler(caf::actor_system_config& config) {
  config.set("caf.scheduler.policy", "sharing");
}

// CAF 1 starts some threads where a failure cannot be caught. So this checks beforehand that as
// many can be started.
int try_threads_for_system() {
  constexpr unsigned fewest_workers = 4;
  constexpr unsigned helpers = 4;
  const unsigned wanted = std::max(std::thread::hardware_concurrency(), fewest_workers) + helpers;
  std::mutex gate;
  std::vector<std::jthread> threads;
  const std::lock_guard closed{gate};
  try {
    while (threads.size() < wanted)
      threads.emplace_back([&gate] { const std::lock_guard passing{gate}; });
  } catch (const std::system_error& refused) {
    return refused.code().value();
  }
  return 0;
}

int thread_error_of(caf::actor_system&) {
  return 0;
}

#else

/// One queue for all workers. A worker that takes a job starts another if none is idle, up to CAF's
/// usual number, and goes on without it if the system refuses the thread.
class lean_scheduler final : public caf::scheduler::abstract_coordinator {
public:
  using abstract_coordinator::abstract_coordinator;

  int thread_error() const { return thread_error_; }

  void enqueue(caf::resumable* job) override {
    const std::lock_guard lock{mutex_};
    jobs_.push_back(job);
    has_jobs_.notify_one();
  }

  caf::actor_clock& clock() noexcept override { return clock_; }

private:
  struct worker_context final : caf::execution_unit {
    explicit worker_context(lean_scheduler& of) : execution_unit(&of.system()), scheduler(of) {}
    void exec_later(caf::resumable* job) override { scheduler.enqueue(job); }
    lean_scheduler& scheduler;
  };

  void start() override {
    const std::lock_guard lock{mutex_};
    thread_error_ = add_worker();
    if (thread_error_ == 0)
      thread_error_ = launch(timer_, "caf.clock", [this] { clock_.run_dispatch_loop(); });
    if (thread_error_ == 0)
      thread_error_ = start_printer();
  }

  void stop() override {
    std::unique_lock lock{mutex_};
    stopping_ = true;
    // Each null job ends one worker, after the jobs that are there now.
    jobs_.insert(jobs_.end(), workers_.size(), nullptr);
    has_jobs_.notify_all();
    lock.unlock();
    for (std::thread& each : workers_)
      each.join();
    if (thread_error_ == 0)
      stop_actors();
    if (timer_.joinable()) {
      clock_.cancel_dispatch_loop();
      timer_.join();
    }
    // Ending one actor may wake another.
    for (lock.lock(); !jobs_.empty(); lock.lock()) {
      caf::resumable* const job = take_job();
      lock.unlock();
      cleanup_and_release(job);
    }
  }

  int start_printer() {
    try {
      abstract_coordinator::start();
      return 0;
    } catch (const std::system_error& refused) {
      // CAF has counted the thread already, and would wait for it to end.
      system().dec_detached_threads();
      return refused.code().value();
    }
  }

  int launch(std::thread& into, const char* name, auto body) {
    try {
      into = std::thread{[this, name, body] {
        ::pthread_setname_np(::pthread_self(), name);
        caf::logger::set_current_actor_system(&system());
        system().thread_started();
        body();
        system().thread_terminates();
      }};
      return 0;
    } catch (const std::system_error& refused) {
      return refused.code().value();
    }
  }

  int add_worker() {
    const int refused = launch(workers_.emplace_back(), "caf.worker", [this] { work(); });
    if (refused != 0)
      workers_.pop_back();
    else
      ++idle_;
    return refused;
  }

  caf::resumable* take_job() {
    caf::resumable* const first = jobs_.front();
    jobs_.pop_front();
    return first;
  }

  void work() {
    worker_context context{*this};
    for (std::unique_lock lock{mutex_};; ++idle_) {
      has_jobs_.wait(lock, [this] { return !jobs_.empty(); });
      caf::resumable* const job = take_job();
      if (job == nullptr)
        return;
      if (--idle_ == 0 && workers_.size() < num_workers() && !stopping_)
        add_worker();
      lock.unlock();
      if (job->resume(&context, max_throughput()) == caf::resumable::resume_later)
        enqueue(job);
      else
        job->intrusive_ptr_release_impl();
      lock.lock();
    }
  }

  caf::detail::thread_safe_actor_clock clock_;
  std::thread timer_;
  int thread_error_ = 0;

  /// Guards what follows.
  std::mutex mutex_;
  std::condition_variable has_jobs_;
  std::deque<caf::resumable*> jobs_;
  std::vector<std::thread> workers_;
  std::size_t idle_ = 0;
  bool stopping_ = false;
};

void use_lean_scheduler(caf::actor_system_config& config) {
  config.module_factories.emplace_back(
      [](caf::actor_system& system) { return new lean_scheduler{system}; });
}

int try_threads_for_system() {
  return 0;
}

int thread_error_of(caf::actor_system& system) {
  return static_cast<lean_scheduler&>(system.scheduler()).thread_error();
}

#endif

constexpr duration silent_wait = std::chrono::seconds{2};

struct own_config : caf::actor_system_config {
  own_config() {
    prepare(*this);
    use_lean_scheduler(*this);
  }
};

struct own_system {
  own_config config;
  caf::actor_system system{config};
};

/// A static node is destroyed after the thread's variables, of which CAF's reference to its logger
/// is one. Dropping that reference again would free the logger twice.
constinit thread_local bool thread_variables_gone = false;

void note_end_of_thread_variables() {
  struct detector {
    ~detector() { thread_variables_gone = true; }
  };
  thread_local const detector of_this_thread;
}

bool actors_exit_within(caf::actor_system& system, duration limit) {
  constexpr duration longest_sleep = std::chrono::milliseconds{10};
  const auto start = std::chrono::steady_clock::now();
  while (system.await_actors_before_shutdown() && system.registry().running() != 0) {
    const duration waited = std::chrono::steady_clock::now() - start;
    if (waited >= limit)
      return false;
    std::this_thread::sleep_for(std::min(waited, longest_sleep));
  }
  return true;
}

// CAF's destructor ends by waiting for every thread that has ever spawned an actor in the system to
// exit. Nobody needs that to be over, so it runs on a thread that can be left behind.
void destroy_on_thread(own_system* ending) {
  if (!thread_variables_gone && caf::logger::current_logger() == &ending->system.logger())
    logger_guard::forget_logger();
  std::promise<void> promise;
  const auto destroyed = promise.get_future();
  try {
    std::thread destroyer{[ending, promise = std::move(promise)]() mutable {
      delete ending;
      promise.set_value();
    }};
    if (destroyed.wait_for(silent_wait) == std::future_status::ready)
      destroyer.join();
    else
      destroyer.detach();
  } catch (const std::system_error&) {
    delete ending;
  }
}

void end_own_system(own_system* ending, duration timeout) {
  const duration quietly = std::min(timeout, silent_wait);
  if (!actors_exit_within(ending->system, quietly)) {
    const auto line = fmt::format(
        "tutti: a node is being destroyed, but {} of the actors in its system have not exited: a "
        "handle or scoped_actor must not outlive the node. They are left behind after "
        "stop_timeout ({}).",
        ending->system.registry().running(),
        std::chrono::duration_cast<std::chrono::milliseconds>(timeout));
    log_to_standard_error(warning_kind::other, line);
    if (!actors_exit_within(ending->system, timeout - quietly))
      return leak_on_purpose(ending);
  }
  destroy_on_thread(ending);
}

} // namespace

result<std::shared_ptr<caf::actor_system>> start_own_system(duration timeout) {
  constexpr auto starting = "start the actor system";
  if (const int refused = try_threads_for_system())
    return thread_failure(starting, refused);
  note_end_of_thread_variables();
  const logger_guard guard;
  auto made = std::make_unique<own_system>();
  if (const int refused = thread_error_of(made->system))
    return thread_failure(starting, refused);
  own_system* const both = made.release();
  return std::shared_ptr<caf::actor_system>{
      &both->system, [both, timeout](caf::actor_system*) { end_own_system(both, timeout); }};
}

std::shared_ptr<caf::actor_system> make_actor_system() {
  return start_own_system(config{}.stop_timeout).value();
}

} // namespace tutti::detail
