#include "actors/caf/own_system.hpp"

#include "actors/caf/logger_guard.hpp"
#include "actors/caf/scheduler.hpp"
#include "actors/core/default_log.hpp"
#include "actors/core/leak_on_purpose.hpp"
#include "actors/core/node_context.hpp"

#include <tutti/node.hpp>

#include <caf/actor_registry.hpp>
#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <fmt/chrono.h>

#include <future>
#include <mutex>
#include <thread>

namespace tutti::detail {

namespace {

/// CAF 1 starts some threads where a failure cannot be caught, so this checks beforehand that as
/// many can be started. Returns 0, or the `errno` value with which one was refused.
int try_threads_for_system() {
  constexpr std::size_t wanted = TUTTI_CAF_1 ? 5 : 0;
  std::mutex gate;
  std::vector<std::jthread> threads;
  const std::lock_guard closed{gate};
  try {
    while (threads.size() != wanted)
      threads.emplace_back([&gate] { const std::lock_guard passing{gate}; });
  } catch (const std::system_error& refused) {
    return refused.code().value();
  }
  return 0;
}

constexpr duration silent_wait = std::chrono::seconds{2};

struct own_config : caf::actor_system_config {
  own_config() { prepare(*this); }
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
