#pragma once

#include "apps/mpi/core/failure_log.hpp"
#include "apps/mpi/core/object.hpp"
#include "apps/mpi/core/open_communicator.hpp"

#include <tutti/communicator.hpp>

namespace tutti::detail::mpi {

/// Processes, by their ranks in the job.
using members = std::vector<int>;

struct group_object final : object {
  static constexpr object_kind own_kind = object_kind::group;
  using handle_type = MPI_Group;

  explicit group_object(members given) : object(own_kind), ranks(std::move(given)) {}

  const members ranks;
};

inline const members& members_of(MPI_Group group) {
  return object_of<group_object>(group).ranks;
}

void hand_out_group(MPI_Group* into, members ranks);

/// The place in `to` of each of `those`, or `MPI_UNDEFINED`.
std::vector<int> places_in(const members& to, const members& those);

/// `MPI_IDENT`, `MPI_SIMILAR` or `MPI_UNEQUAL`.
int compare_members(const members& a, const members& b);

struct cartesian_grid {
  std::vector<int> sizes;
  std::vector<int> periodic;

  std::vector<int> coordinates_of(int rank) const;

  /// The rank that is `distance` from `rank` along an axis, or `MPI_PROC_NULL`.
  int neighbour(int rank, std::size_t axis, MPI_Count distance) const;
};

class send_buffer;

struct comm_object final : error_owner {
  static constexpr object_kind own_kind = object_kind::comm;
  using handle_type = MPI_Comm;

  explicit comm_object(communicator given);

  std::optional<void*> own_attribute(int key) override;

  members local_members() const;
  members remote_members() const;

  int rank() const { return ranks.rank().value(); }

  const communicator ranks;
  /// How many ranks a message can name.
  const int peers;
  const bool inter;

  std::optional<cartesian_grid> grid;
  /// With a grid: a duplicate, for the messages of collectives among neighbours.
  std::optional<communicator> neighbourhood;

  /// Numbers the persistent collectives, which all ranks make in one order.
  std::uint32_t persistent_count = 0;
  std::shared_ptr<send_buffer> attached;
  failure_log failures{ranks};
  open_communicator listed{ranks};
};

inline comm_object& comm_of(MPI_Comm handle) {
  return object_of<comm_object>(handle);
}

/// Fails for an intercommunicator.
comm_object& intra_of(MPI_Comm handle);

/// The object for a communicator that was made from `parent`.
ref<comm_object> child_of(const comm_object& parent, communicator made);

/// Null for the colour `MPI_UNDEFINED`, and where the other group has nobody of that colour.
ref<comm_object> split(const comm_object& parent, int colour, int order);

/// Null becomes `MPI_COMM_NULL`.
void hand_out_comm(MPI_Comm* into, ref<comm_object> made);

/// A communicator of `those`, who all call this with the same `name`.
communicator found(const members& those, std::string_view name);

// MPI's tags are below this. The layer's own tags and keys have this bit.
inline constexpr std::uint32_t internal_bit = 1U << 31;

bool is_running();

/// Fails unless MPI is running.
const node& running_node();

/// Whether several threads may be in MPI at once.
bool is_multithreaded();

/// Between these two, the process exits when a rank that has no launcher aborts the job.
void obey_aborts(const node& ours);
void ignore_aborts(const node& ours);

/// Gives back the locks that the program still holds on windows, since others may wait for them.
void release_window_locks();

} // namespace tutti::detail::mpi
