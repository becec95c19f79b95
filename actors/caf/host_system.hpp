#pragma once

// An actor system that the program has made, and lends to nodes.

#include "actors/core/node_context.hpp"

#include <memory>

namespace caf {
class actor_system;
class actor_system_config;
} // namespace caf

namespace tutti::detail {

/// Has the destructor of a system with this configuration stop the nodes that it still hosts.
void stop_nodes_with_system(caf::actor_system_config& config);

void enter_host_system(caf::actor_system& system, std::shared_ptr<node_context> guest);

/// Does nothing for a node that has entered none.
void leave_host_system(const node_context& guest);

/// For a forked child. The destructor of a system that it has inherited would wait for threads that
/// only the parent has, so this puts an empty system in the place of each that hosts a node.
void replace_inherited_systems();

} // namespace tutti::detail
