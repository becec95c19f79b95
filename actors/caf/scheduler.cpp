#include "actors/caf/scheduler.hpp"

#include "actors/caf/clock.hpp"
#include "runtime/progress/worker_pool.hpp"

#include <tutti/detail/caf_version.hpp>

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/resumable.hpp>
#if TUTTI_CAF_1
#include <caf/defaults.hpp>
#include <caf/detail/actor_system_access.hpp>
#include <caf/detail/cleanup_and_release.hpp>
#include <caf/detail/default_thread_count.hpp>
#include <caf/scheduler.hpp>
#include <caf/thread_hook.hpp>
#include <caf/thread_owner.hpp>
#else
#include <caf/logger.hpp>
#include <caf/scheduler/abstract_coordinator.hpp>
#endif

#include <pthread.h>

namespace tutti::detail {

namespace {

/// What the schedulers for both versions of CAF share.
class pooled_scheduler : worker_pool::host {
public:
  virtual ~pooled_scheduler() = default;

  static pooled_scheduler* of(caf::actor_system& system) {
    return dynamic_cast<pooled_scheduler*>(&system.scheduler());
  }

  /// The nodes share it, since they may be destroyed after the system.
  const std::shared_ptr<worker_pool> workers =
      std::make_shared<worker_pool>(static_cast<host&>(*this));
  int thread_error = 0;

protected:
  // CAF aborts or hangs if it is refused a thread as it starts, so this only notes that.
  void start_threads(std::size_t most_workers, clock_loop& timers) {
    try {
      clock_thread_ = launch("caf.clock", [&timers] { timers.run(); });
      thread_error = workers->start(most_workers);
    } catch (const std::system_error& refused) {
      thread_error = refused.code().value();
    }
  }

  void stop_clock(clock_loop& timers) {
    timers.stop();
    if (clock_thread_.joinable())
      clock_thread_.join();
  }

  caf::resumable* take_leftover() const {
    return static_cast<caf::resumable*>(workers->take_leftover());
  }

private:
  virtual std::thread launch(const char* name, std::function<void()> body) = 0;
  virtual caf::resumable::resume_result resume(caf::resumable& actor) = 0;

  bool run(worker_pool::job next) final {
    auto* const actor = static_cast<caf::resumable*>(next);
    if (resume(*actor) == caf::resumable::resume_later)
      return true;
    intrusive_ptr_release(actor);
    return false;
  }

  std::thread start_worker(std::function<void()> body) final {
    return launch("caf.worker", std::move(body));
  }

  std::thread clock_thread_;
};

#if TUTTI_CAF_1

bool chooses_a_scheduler(const caf::actor_system_config& config) {
  return caf::get_if(&content(config), "caf.scheduler.policy") != nullptr ||
         caf::get_if(&content(config), "caf.work-stealing") != nullptr;
}

class scheduler final : public caf::scheduler, public pooled_scheduler {
public:
  scheduler(caf::actor_system& system, clock_loop& timers) : system_(system), timers_(timers) {}

  void schedule(caf::resumable* job) override { workers->schedule(job); }
  void delay(caf::resumable* job) override { workers->schedule(job); }

  void start() override {
    const auto& config = system_.config();
    throughput_ =
        get_or(config, "caf.scheduler.max-throughput", caf::defaults::scheduler::max_throughput);
    start_threads(get_or(config, "caf.scheduler.max-threads", caf::detail::default_thread_count()),
                  timers_);
  }

  void stop() override {
    workers->stop();
    stop_clock(timers_);
    while (caf::resumable* job = take_leftover())
      caf::detail::cleanup_and_release(job);
  }

private:
  std::thread launch(const char* name, std::function<void()> body) override {
    return system_.launch_thread(name, caf::thread_owner::scheduler, std::move(body));
  }

  caf::resumable::resume_result resume(caf::resumable& actor) override {
    return actor.resume(this, throughput_);
  }

  caf::actor_system& system_;
  clock_loop& timers_;
  std::size_t throughput_ = 0;
};

/// A thread hook is the only code of a configuration that runs before CAF makes its own scheduler.
struct scheduler_hook final : caf::thread_hook {
  void init(caf::actor_system& system) override {
    if (chooses_a_scheduler(system.config()))
      return;
    caf::detail::actor_system_access access{system};
    auto timers = clock_loop::make();
    access.scheduler(std::make_unique<scheduler>(system, *timers));
    access.clock(std::move(timers));
  }

  void thread_started(caf::thread_owner) override {}
  void thread_terminates() override {}
};

#else

bool chooses_a_scheduler(const caf::actor_system_config& config) {
  const auto group = [&all = config.content](caf::string_view name) {
    const auto found = all.find(name);
    return found != all.end() ? caf::config_value{found->second}.as_dictionary() : caf::settings{};
  };
  return group("scheduler").count("policy") != 0 || !group("work-stealing").empty() ||
         get_or(config, "scheduler.enable-profiling", false);
}

class scheduler final : public caf::scheduler::abstract_coordinator, public pooled_scheduler {
public:
  using abstract_coordinator::abstract_coordinator;

  void enqueue(caf::resumable* job) override { workers->schedule(job); }
  caf::actor_clock& clock() noexcept override { return *timers_; }

private:
  void start() override {
    start_threads(num_workers(), *timers_);
    if (thread_error == 0)
      start_printer();
  }

  void stop() override {
    workers->stop();
    if (thread_error == 0)
      stop_actors();
    stop_clock(*timers_);
    while (caf::resumable* job = take_leftover())
      cleanup_and_release(job);
  }

  void start_printer() {
    try {
      abstract_coordinator::start();
    } catch (const std::system_error& refused) {
      // CAF has counted the thread already, and would wait for it to end.
      system().dec_detached_threads();
      thread_error = refused.code().value();
    }
  }

  std::thread launch(const char* name, std::function<void()> body) override {
    return std::thread{[this, name, body = std::move(body)] {
      ::pthread_setname_np(::pthread_self(), name);
      caf::logger::set_current_actor_system(&system());
      system().thread_started();
      body();
      system().thread_terminates();
    }};
  }

  // That context passes the actors that this one wakes to `enqueue`.
  caf::resumable::resume_result resume(caf::resumable& actor) override {
    return actor.resume(system().dummy_execution_unit(), max_throughput());
  }

  std::unique_ptr<clock_loop> timers_ = clock_loop::make();
};

/// A factory must make a module. This one does nothing, in a slot that a later factory fills.
struct no_module final : caf::actor_system::module {
  void start() override {}
  void stop() override {}
  void init(caf::actor_system_config&) override {}
  id_t id() const override { return opencl_manager; }
  void* subtype_ptr() override { return this; }
};

#endif

} // namespace

void install_scheduler(caf::actor_system_config& config) {
#if TUTTI_CAF_1
  config.add_thread_hook<scheduler_hook>();
#else
  // This factory comes first, so that a scheduler of the user's replaces ours.
  config.module_factories.emplace(config.module_factories.begin(),
                                  [](caf::actor_system& system) -> caf::actor_system::module* {
                                    if (chooses_a_scheduler(system.config()))
                                      return new no_module;
                                    return new scheduler{system};
                                  });
#endif
}

std::shared_ptr<worker_pool> workers_of(caf::actor_system& system) {
  const auto* ours = pooled_scheduler::of(system);
  return ours != nullptr ? ours->workers : nullptr;
}

int thread_error_of(caf::actor_system& system) {
  const auto* ours = pooled_scheduler::of(system);
  return ours != nullptr ? ours->thread_error : 0;
}

} // namespace tutti::detail
