#include "actors/caf/host_system.hpp"

#include "actors/caf/logger_guard.hpp"
#include "actors/core/default_log.hpp"
#include "actors/core/leak_on_purpose.hpp"
#include "runtime/base/forks.hpp"

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#if TUTTI_CAF_1
#include <caf/actor_system_module.hpp>
#endif

#include <cstdlib>
#include <set>

namespace tutti::detail {

namespace {

struct hosted_node {
  caf::actor_system* system;
  std::shared_ptr<node_context> node;
};

class hosted_nodes {
public:
  /// Never destroyed, since systems and nodes may end while the program exits.
  static hosted_nodes& of_process() {
    static auto& only = *new hosted_nodes;
    return only;
  }

  /// Returns whether the system is new here.
  bool add(hosted_node entry) {
    const std::lock_guard lock{mutex_};
    all_.push_back(std::move(entry));
    return systems_seen_.insert(all_.back().system).second;
  }

  std::vector<hosted_node> take_if(auto wanted) {
    const std::lock_guard lock{mutex_};
    std::vector<hosted_node> taken;
    std::ranges::copy_if(all_, std::back_inserter(taken), wanted);
    std::erase_if(all_, wanted);
    return taken;
  }

  void forget(const caf::actor_system& system) {
    const std::lock_guard lock{mutex_};
    systems_seen_.erase(&system);
  }

private:
  std::mutex mutex_;
  std::vector<hosted_node> all_;
  std::set<const caf::actor_system*> systems_seen_;
  /// Resets the mutex in a forked child, since another thread of the parent may have held it.
  fork_handler on_fork_{[this] { std::construct_at(&mutex_); }};
};

#if TUTTI_CAF_1
using caf_module = caf::actor_system_module;
#else
using caf_module = caf::actor_system::module;
#endif

/// Stops a system's nodes when the system is destroyed. A module is all that a system's destructor
/// calls while its scheduler still runs. CAF has a fixed list of them, so this one takes a slot
/// that is free.
class node_stopper final : public caf_module {
public:
  node_stopper(caf::actor_system& system, id_t slot) : system_(system), slot_(slot) {}

#if TUTTI_CAF_1
  static void check_abi_compatibility(auto) {}
  static void add_module_options(caf::actor_system_config&) {}

  // CAF itself fills the slot of the daemons afterwards, so in that slot this module is dropped.
  static caf_module* make(caf::actor_system& system) {
    return new node_stopper{system, system.has_openssl_manager() ? daemons : openssl_manager};
  }
#endif

private:
  void start() override {}
  void init(caf::actor_system_config&) override {}
  id_t id() const override { return slot_; }
  void* subtype_ptr() override { return this; }

  void stop() override {
    auto& hosted = hosted_nodes::of_process();
    hosted.forget(system_);
    for (const auto& each :
         hosted.take_if([this](const hosted_node& one) { return one.system == &system_; })) {
      if (!each.node->stopped())
        log_to_standard_error(
            warning_kind::other,
            "tutti: an actor system is being destroyed before its node, which is therefore "
            "stopped: the system must outlive the node");
      static_cast<void>(each.node->stop());
    }
  }

  caf::actor_system& system_;
  id_t slot_;
};

// The old system's members are neither destroyed nor freed, so its actors stay valid.
void replace_system(caf::actor_system& inherited) {
  auto* threadless = new caf::actor_system_config;
  leak_on_purpose(threadless);
#if TUTTI_CAF_1
  threadless->set("caf.scheduler.max-threads", 1);
#else
  threadless->set("scheduler.policy", caf::atom("testing"));
#endif
  const logger_guard guard;
  // Actors of the old system that end later would upset the count of the new one.
  std::construct_at(&inherited, *threadless)->await_actors_before_shutdown(false);
}

} // namespace

void stop_nodes_with_system(caf::actor_system_config& config) {
#if TUTTI_CAF_1
  config.load<node_stopper>();
#else
  // This factory comes first, so that a real OpenCL module would replace ours.
  config.module_factories.emplace(config.module_factories.begin(), [](caf::actor_system& system) {
    return new node_stopper{system, caf_module::opencl_manager};
  });
#endif
}

void enter_host_system(caf::actor_system& system, std::shared_ptr<node_context> node) {
  // A forked child's `exit` destroys a static system, but no node on the stack. This handler is
  // registered after the system was made, so it runs before the system's destructor.
  if (hosted_nodes::of_process().add({&system, std::move(node)}))
    std::atexit(replace_inherited_systems);
}

void leave_host_system(const node_context& node) {
  hosted_nodes::of_process().take_if(
      [&node](const hosted_node& each) { return each.node.get() == &node; });
}

void replace_inherited_systems() {
  std::set<caf::actor_system*> replaced;
  for (const auto& each : hosted_nodes::of_process().take_if(
           [](const hosted_node& one) { return one.node->threads().is_inherited(); }))
    if (replaced.insert(each.system).second)
      replace_system(*each.system);
}

} // namespace tutti::detail
