#pragma once

// Communicators as objects. The calls that make and free them communicate, and so are in
// collectives/comm_constructors.cpp.

#include "apps/mpi/base/error_handlers.hpp"
#include "apps/mpi/base/process_state.hpp"
#include "apps/mpi/communicators/failure_log.hpp"
#include "apps/mpi/communicators/group.hpp"
#include "apps/mpi/communicators/topology.hpp"

#include <mpi.h>

#include <map>
#include <vector>

namespace tutti::detail::mpi {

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

  /// The session that it stems from, if any.
  ref<session_object> session;

  any_topology topology;
  /// With a topology, a duplicate of `ranks` that carries the messages of neighbourhood
  /// collectives.
  std::optional<communicator> neighbourhood;

  /// Describe the uneven input and output of the collective that is being posted. They are kept
  /// only so that the next one need not allocate.
  parted<std::span<std::byte>> uneven_input;
  parted<std::span<std::byte>> uneven_output;

  /// Numbers the persistent collectives, which all ranks make in one order.
  std::uint32_t persistent_count = 0;
  /// Numbers the agreements, likewise.
  std::uint32_t agreement_count = 0;
  /// How many partitioned requests there have been, by peer, tag and whether they send.
  /// `global_mutex` guards it.
  std::map<std::tuple<int, int, bool>, std::uint32_t> partitioned_counts;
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

/// Wraps a communicator that was made from `parent`, whose error handler and session it inherits.
ref<comm_object> child_of(const comm_object& parent, communicator made);

/// `MPI_Comm_split`. Returns null for the colour `MPI_UNDEFINED`, and if the remote group has no
/// rank of that colour.
ref<comm_object> split(const comm_object& parent, int colour, int order);

/// Gives the program a handle of `made`, or `MPI_COMM_NULL` if that is null.
void return_comm(MPI_Comm* into, ref<comm_object> made);

/// The same, after all ranks of `made` have given it a topology.
void return_with_topology(MPI_Comm* into, const ref<comm_object>& made, any_topology shape);

/// Fails unless the communicator has a topology of that kind.
template <class Topology>
const Topology& topology_of(MPI_Comm handle) {
  const auto* found = std::get_if<Topology>(&comm_of(handle).topology);
  if (found == nullptr)
    fail(MPI_ERR_TOPOLOGY, "the communicator has no {} topology", Topology::name);
  return *found;
}

} // namespace tutti::detail::mpi
