#include "actors/caf/stepped_system.hpp"

#include "actors/caf/compat.hpp"
#include "actors/caf/logger_guard.hpp"
#include "actors/caf/node_id_hook.hpp"

#include <tutti/node.hpp>

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/scheduled_actor.hpp>
#if TUTTI_CAF_1
#include <caf/detail/actor_system_access.hpp>
#include <caf/scheduler.hpp>
#else
#include <caf/scheduler/test_coordinator.hpp>
#endif

#include <deque>
#include <map>
#include <random>

namespace tutti::detail {

#if TUTTI_CAF_1

struct stepped_scheduler final : caf::scheduler {
  void schedule(caf::resumable* job) override { jobs.push_back(job); }
  void delay(caf::resumable* job) override { jobs.push_back(job); }
  void start() override {}

  void stop() override {
    while (!jobs.empty())
      run_first();
  }

  void run_first() {
    caf::resumable* job = jobs.front();
    jobs.pop_front();
    if (job->resume(this, 1) == caf::resumable::resume_later)
      jobs.push_back(job);
    else
      job->deref_resumable();
  }

  std::deque<caf::resumable*> jobs;
};

struct timer_queue final : caf::actor_clock {
  time_point now() const noexcept override { return time; }

  caf::disposable schedule(time_point due, caf::action what) override {
    return timers.emplace(due, std::move(what))->second.as_disposable();
  }

  time_point time;
  std::multimap<time_point, caf::action> timers;
};

class threadless_system : public caf::actor_system {
public:
  explicit threadless_system(caf::actor_system_config& config)
      : actor_system(config, install, nullptr) {}

  std::deque<caf::resumable*>& jobs() { return static_cast<stepped_scheduler&>(scheduler()).jobs; }
  void run_first() { static_cast<stepped_scheduler&>(scheduler()).run_first(); }

  void set_time(time_point now) {
    auto& own = static_cast<timer_queue&>(clock());
    own.time = now;
    while (next_timer() <= now)
      own.timers.extract(own.timers.begin()).mapped().run();
  }

  time_point next_timer() {
    const auto& timers = static_cast<timer_queue&>(clock()).timers;
    return timers.empty() ? time_point::max() : timers.begin()->first;
  }

  void drop_timers() { std::exchange(static_cast<timer_queue&>(clock()).timers, {}).clear(); }

private:
  static void install(caf::actor_system& system, caf::actor_system_config&, void*) {
    caf::detail::actor_system_access access{system};
    access.clock(std::make_unique<timer_queue>());
    access.scheduler(std::make_unique<stepped_scheduler>());
  }
};

#else

class threadless_system : public caf::actor_system {
public:
  explicit threadless_system(caf::actor_system_config& config)
      : actor_system(config.set("scheduler.policy", caf::atom("testing"))) {}

  std::deque<caf::resumable*>& jobs() { return own().jobs; }
  void run_first() { own().run_once(); }

  void set_time(time_point now) {
    own().advance_time(std::max(now - own().clock().now(), duration::zero()));
  }

  time_point next_timer() {
    const auto& timers = own().clock().schedule();
    return timers.empty() ? time_point::max() : timers.begin()->first;
  }

  void drop_timers() { own().clock().cancel_all(); }

private:
  caf::scheduler::test_coordinator& own() {
    return static_cast<caf::scheduler::test_coordinator&>(scheduler());
  }
};

#endif

struct stepped_system::state {
  state(std::uint64_t seed, const std::function<void(caf::actor_system_config&)>& configure)
      : random(seed) {
    if (configure)
      configure(config);
    prepare(config);
    // Replaces the random node ID, which decides the order of hash tables of handles.
    config.add_thread_hook<node_id_hook>([id = origin{random()}] { return id; });
    const logger_guard guard;
    system.emplace(config).await_actors_before_shutdown(false);
  }

  void remember(caf::resumable* job) {
    if (auto* actor = dynamic_cast<caf::scheduled_actor*>(job))
      known.try_emplace(actor->id(), actor->ctrl());
    if (known.size() > sweep_at) {
      std::erase_if(known, [](const auto& each) { return !each.second.lock(); });
      sweep_at = std::max(sweep_at, 2 * known.size());
    }
  }

  std::mt19937_64 random;
  caf::actor_system_config config;
  std::optional<threadless_system> system;
  /// CAF keeps no list of its actors.
  std::map<caf::actor_id, caf::weak_actor_ptr> known;
  std::size_t sweep_at = 256;
};

stepped_system::stepped_system(std::uint64_t seed,
                               const std::function<void(caf::actor_system_config&)>& configure)
    : state_(std::make_unique<state>(seed, configure)) {}

stepped_system::~stepped_system() {
  kill_actors();
}

caf::actor_system& stepped_system::get() const {
  return *state_->system;
}

bool stepped_system::step(time_point now) {
  const bool due = next_timer() <= now;
  state_->system->set_time(now);
  constexpr int messages_per_step = 16;
  auto& jobs = state_->system->jobs();
  const bool any = !jobs.empty();
  for (int left = messages_per_step; left > 0 && !jobs.empty(); --left) {
    std::swap(jobs.front(), jobs[state_->random() % jobs.size()]);
    state_->remember(jobs.front());
    state_->system->run_first();
  }
  return any || due;
}

time_point stepped_system::next_timer() const {
  return state_->system->next_timer();
}

// This repeats, since an actor that starts only now may spawn others.
void stepped_system::kill_actors() {
  auto& jobs = state_->system->jobs();
  do {
    for (caf::resumable* job : jobs)
      state_->remember(job);
    for (const auto& [id, weak] : std::exchange(state_->known, {}))
      if (const auto actor = weak.lock(); actor && !has_exited(*actor->get()))
        enqueue(actor, nullptr, caf::make_message_id(caf::message_priority::high),
                caf::make_message(caf::exit_msg{{}, caf::exit_reason::kill}));
    for (auto left = jobs.size(); left > 0; --left)
      state_->system->run_first();
    state_->system->drop_timers();
  } while (!jobs.empty());
}

} // namespace tutti::detail
