#pragma once

#include "datatype.hpp"

namespace tutti::detail::mpi {

/// How an operation reduces elements of a datatype. Its buffers are `count * scale` of `type`.
struct reducing {
  reducer<void> how;
  MPI_Datatype type;
  MPI_Count scale = 1;

  buffer buffer_at(const void* at, MPI_Count count) const {
    return buffer_of(at, times(count, scale), type);
  }
};

reducing reducing_of(MPI_Op op, MPI_Datatype type);

} // namespace tutti::detail::mpi
