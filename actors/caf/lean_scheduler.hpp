#pragma once

// The threads of a node's own actor system. CAF aborts or hangs if it is refused one as it starts,
// and most programs never spawn an actor in that system.

namespace caf {
class actor_system;
class actor_system_config;
} // namespace caf

namespace tutti::detail {

/// Workers sleep when they have no work. On CAF 0.17 they are also started only as they are needed.
void use_lean_scheduler(caf::actor_system_config& config);

// Call the first before such a system is made, and the second after. Each returns 0, or the `errno`
// value with which a thread was refused. In that case the system must not be made, or only be
// destroyed.
int try_threads_for_system();
int thread_error_of(caf::actor_system& system);

} // namespace tutti::detail
