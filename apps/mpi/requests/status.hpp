#pragma once

// Fills in an `MPI_Status`, whose internal fields hold the size in bytes and whether the operation
// was cancelled. Nothing here sets `MPI_ERROR`, and `into` may be `MPI_STATUS_IGNORE`.

#include <tutti/communicator.hpp>

#include <mpi.h>

#include <cstring>

namespace tutti::detail::mpi {

inline void set_status(MPI_Status* into, int source, int tag_value, std::uint64_t bytes) {
  if (into == MPI_STATUS_IGNORE)
    return;
  into->MPI_SOURCE = source;
  into->MPI_TAG = tag_value;
  std::memcpy(into->MPI_internal, &bytes, sizeof bytes);
  into->MPI_internal[2] = 0;
}

inline void set_status(MPI_Status* into, const status& of) {
  set_status(into, of.source.value(), static_cast<int>(of.tag.value()), of.size.value());
}

inline void set_empty_status(MPI_Status* into) {
  set_status(into, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
}

inline void set_null_status(MPI_Status* into) {
  set_status(into, MPI_PROC_NULL, MPI_ANY_TAG, 0);
}

inline auto& cancelled_flag(auto& of) {
  return of.MPI_internal[2];
}

} // namespace tutti::detail::mpi
