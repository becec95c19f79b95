#pragma once

// Tracks the nodes that run in an actor system which the program has made itself.

#include "actors/core/node_context.hpp"

#include <caf/fwd.hpp>

namespace tutti::detail {

/// Has the destructor of a system with this configuration stop the nodes that it still hosts.
void stop_nodes_with_system(caf::actor_system_config& config);

/// Records that `node` runs in `system`.
void enter_host_system(caf::actor_system& system, std::shared_ptr<node_context> node);

/// Does nothing for a node that has a system of its own.
void leave_host_system(const node_context& node);

/// For a forked child. The destructor of a system that it has inherited would wait for threads that
/// only the parent has, so this puts an empty system in the place of each that hosts a node.
void replace_inherited_systems();

} // namespace tutti::detail
