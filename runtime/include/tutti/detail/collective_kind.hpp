#pragma once

#include <cstdint>

namespace tutti::detail {

/// In those that end in `v`, each rank's part has a size of its own.
enum class collective_kind : std::uint8_t {
  barrier,
  broadcast,
  reduce,
  allreduce,
  scan,
  exscan,
  gather,
  scatter,
  allgather,
  alltoall,
  reduce_scatter,
  gatherv,
  scatterv,
  allgatherv,
  alltoallv,
  reduce_scatterv,
};

} // namespace tutti::detail
