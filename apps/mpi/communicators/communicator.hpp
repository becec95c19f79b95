#pragma once

// Communicators as objects. The calls that make and free them communicate, and so are in
// collectives/comm_constructors.cpp.

#include "apps/mpi/base/error_handlers.hpp"
#include "apps/mpi/base/process_state.hpp"
#include "apps/mpi/communicators/failure_log.hpp"
#include "apps/mpi/communicators/group.hpp"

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

/// The object behind an `MPI_Comm`: a communicator of Tutti's, and what MPI adds to it.
struct comm_object final : error_owner {
  static constexpr object_kind own_kind = object_kind::comm;
  using handle_type = MPI_Comm;

  explicit comm_object(communicator given);

  std::optional<void*> own_attribute(int key) override;

  members local_members() const;
  members remote_members() const;

  int rank() const { return ranks.rank().value(); }

  const communicator ranks;
  /// How many ranks a message can name: in an intercommunicator, those of the remote group.
  const int peers;
  const bool inter;

  std::optional<cartesian_grid> grid;
  /// With a grid, a duplicate of `ranks` that carries the messages of neighbourhood collectives.
  std::optional<communicator> neighbourhood;

  /// Describe the uneven input and output of the collective that is being posted. They are kept
  /// only so that the next one need not allocate.
  parted<std::span<std::byte>> uneven_input;
  parted<std::span<std::byte>> uneven_output;

  /// Numbers the persistent collectives, which all ranks make in one order.
  std::uint32_t persistent_count = 0;
  failure_log failures{ranks};
  registration<const communicator> registered{ranks};
};

inline comm_object& comm_of(MPI_Comm handle) {
  return object_of<comm_object>(handle);
}

/// Fails for an intercommunicator.
comm_object& intra_of(MPI_Comm handle);
/// Fails for an intracommunicator.
comm_object& inter_of(MPI_Comm handle);

/// Wraps a communicator that was made from `parent`, whose error handler it inherits.
ref<comm_object> child_of(const comm_object& parent, communicator made);

/// `MPI_Comm_split`. Returns null for the colour `MPI_UNDEFINED`, and if the remote group has no
/// rank of that colour.
ref<comm_object> split(const comm_object& parent, int colour, int order);

/// Gives the program a handle of `made`, or `MPI_COMM_NULL` if that is null.
void return_comm(MPI_Comm* into, ref<comm_object> made);

} // namespace tutti::detail::mpi
