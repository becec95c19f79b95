#pragma once

// What the entry points are made of, which CMake generates from the tables in calls/.

#include "apps/mpi/base/error_handlers.hpp"

namespace tutti::detail::mpi {

/// Whether this thread has ever called MPI. Below `MPI_THREAD_MULTIPLE`, only such a thread may run
/// a user's reduction operation.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local bool has_called_mpi = false;

} // namespace tutti::detail::mpi

// Defines PMPI_Name, with MPI_Name as a weak alias that a profiling library can replace.
#define TUTTI_MPI_ENTRY(type, name, parameters)                                                    \
  extern "C"                                                                                       \
      [[gnu::visibility("default"), gnu::weak, gnu::alias("P" #name)]] type name parameters;       \
  extern "C" [[gnu::visibility("default")]] type P##name parameters

// Inlines all that a hot entry point calls. Its slow paths must be marked `noinline`.
#define TUTTI_MPI_FLATTEN(name) extern "C" [[gnu::hot, gnu::flatten]] decltype(P##name) P##name

#define TUTTI_MPI_TRY(name, owner, call)                                                           \
  try {                                                                                            \
    tutti::detail::mpi::has_called_mpi = true;                                                     \
    (call);                                                                                        \
    return MPI_SUCCESS;                                                                            \
  } catch (...) {                                                                                  \
    return tutti::detail::mpi::raise((name), (owner));                                             \
  }
