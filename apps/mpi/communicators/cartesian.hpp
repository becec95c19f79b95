#pragma once

#include <mpi.h>

#include <vector>

namespace tutti::detail::mpi {

/// The Cartesian topology of a communicator. Ranks are in row-major order.
struct cartesian_grid {
  std::vector<int> sizes;
  std::vector<int> periodic;

  std::vector<int> coordinates_of(int rank) const;

  /// The rank that is `distance` from `rank` along an axis, or `MPI_PROC_NULL`.
  int neighbour(int rank, std::size_t axis, MPI_Count distance) const;
};

} // namespace tutti::detail::mpi
