#pragma once

// The topologies that a communicator can have.

#include <mpi.h>

#include <span>
#include <variant>
#include <vector>

namespace tutti::detail::mpi {

/// Ranks are in row-major order.
struct cartesian_grid {
  static constexpr const char* name = "Cartesian";

  std::vector<int> sizes;
  std::vector<int> periodic;
  /// This rank's two along each axis, the lower first.
  std::vector<int> own_neighbours;

  std::vector<int> coordinates_of(int rank) const;

  /// The rank that is `distance` from `rank` along an axis, or `MPI_PROC_NULL`.
  int neighbour(int rank, std::size_t axis, MPI_Count distance) const;
};

/// A graph of which each rank knows all.
struct general_graph {
  static constexpr const char* name = "graph";

  /// Where each rank's edges end.
  std::vector<int> index;
  std::vector<int> edges;

  std::span<const int> neighbours_of(int rank) const {
    return std::span{edges}.first(index[rank]).subspan(rank == 0 ? 0 : index[rank - 1]);
  }
};

/// This rank's edges in a graph of which no rank knows all.
struct distributed_graph {
  static constexpr const char* name = "distributed graph";

  struct edge_list {
    std::vector<int> ranks;
    std::vector<int> weights;
  };

  edge_list incoming;
  edge_list outgoing;
  bool weighted = false;
};

using any_topology = std::variant<std::monostate, cartesian_grid, general_graph, distributed_graph>;

} // namespace tutti::detail::mpi
