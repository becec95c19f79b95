#pragma once

#include "actors/caf/handles.hpp"

#include <caf/actor_system.hpp>
#include <caf/thread_hook.hpp>

namespace tutti::detail {

/// Gives an actor system its node ID. Without CAF's I/O module it has none, and its actors could
/// not be told from those of another process. A thread hook is the only code that runs before the
/// first actor exists.
class node_id_hook final : public caf::thread_hook {
public:
  /// `choose` is called for each system that is made from the configuration.
  explicit node_id_hook(std::function<origin()> choose) : choose_(std::move(choose)) {}

  void init(caf::actor_system& system) override {
    const_cast<caf::node_id&>(system.node()) = node_id_of(choose_());
  }

#if TUTTI_CAF_1
  void thread_started(caf::thread_owner) override {}
#else
  void thread_started() override {}
#endif
  void thread_terminates() override {}

private:
  std::function<origin()> choose_;
};

} // namespace tutti::detail
