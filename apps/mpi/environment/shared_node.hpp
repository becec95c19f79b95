#pragma once

// The node that `MPI_Init` and all sessions share. A process can join its job only once, so after a
// session the node stays until the process exits. Any thread may call these.

#include "apps/mpi/base/process_state.hpp"

namespace tutti::detail::mpi {

/// Starts the node with that level of threads, unless it runs already.
void start_node(int thread_level);

/// The same for a session, which then counts as open until `close_session`.
void open_session();
void close_session();

bool has_had_sessions();
bool has_open_sessions();

/// Stops the node if it is MPI's own, and lets go of it.
void stop_node();

/// A new communicator of this process alone.
communicator communicator_of_self();

} // namespace tutti::detail::mpi
