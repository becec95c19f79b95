#pragma once

// For a program that uses MPI and Tutti's own interface together, on one node. It links the shared
// library of Tutti, as MPI's library does, and not the static ones.

#include <tutti/communicator.hpp>

#include <mpi.h>

namespace tutti::mpi {

/// Makes `MPI_Init` use `ours` and start no node of its own. `ours` must stay where it is until
/// `MPI_Finalize`, which does not stop it. Fails once MPI has been initialised.
[[gnu::visibility("default")]] result<void> use_node(const node& ours);

/// The node that MPI runs on. Null before `MPI_Init` and after `MPI_Finalize`.
[[gnu::visibility("default")]] const node* current_node();

/// The communicator behind `comm`. Its messages and collectives match those of MPI's calls.
[[gnu::visibility("default")]] result<communicator> communicator_of(MPI_Comm comm);

} // namespace tutti::mpi
