#pragma once

#include "apps/mpi/base/info.hpp"
#include "apps/mpi/windows/target.hpp"

namespace tutti::detail::mpi {

/// All that `MPI_Win_free` releases. The views are destroyed first, so that no window waits for
/// them.
struct window_resources {
  explicit window_resources(communicator own)
      : ranks(std::move(own)), count(ranks.size()), targets(std::make_unique<target[]>(count)) {}

  ~window_resources() {
    targets.reset();
    if (attached)
      attached->detach_all();
  }

  std::span<target> all() const { return {targets.get(), static_cast<std::size_t>(count)}; }

  /// A duplicate of the communicator that the window was made on.
  const communicator ranks;
  const registration<const communicator> registered{ranks};
  const int count;
  std::unique_ptr<target[]> targets;
  /// This rank's memory. In a shared window, rank 0 has that of all ranks.
  std::optional<window> data;
  std::optional<window> control;
  /// Set only for a dynamic window.
  std::shared_ptr<attached_regions> attached;
};

/// The object behind an `MPI_Win`, with the state of its epochs.
struct window_object final : error_owner {
  static constexpr object_kind own_kind = object_kind::window;
  using handle_type = MPI_Win;

  /// An epoch of access that concerns the window as a whole. In the last three, all ranks are open.
  enum class epoch : std::uint8_t { none, started, fenced, all_unchecked, all_locked };

  window_object(communicator own, int its_flavor)
      : error_owner(own_kind), resources(std::in_place, std::move(own)), flavor(its_flavor) {}

  std::optional<void*> own_attribute(int key) override;

  const communicator& ranks() const { return resources->ranks; }

  target& at(int rank) const {
    if (rank < 0 || rank >= resources->count) [[unlikely]]
      fail(MPI_ERR_RANK, "the target is rank {} of {}", rank, resources->count);
    return resources->targets[rank];
  }

  /// Fails unless the rank may be accessed.
  target& accessible(int rank) const {
    target& found = at(rank);
    if (access.load(std::memory_order_relaxed) < epoch::fenced &&
        found.open.load(std::memory_order_relaxed) == target::epoch::none) [[unlikely]]
      fail(MPI_ERR_RMA_SYNC, "no epoch of access to rank {} is open", rank);
    return found;
  }

  ticket_lock lock_at(int rank, signal which) const {
    return {ranks(), rank, at(rank).control(), which};
  }

  /// Completes all accesses at their targets.
  void flush_all() const;

  /// Fails if an epoch is open that only its own call can end.
  void require_no_epoch() const;

  std::optional<window_resources> resources;
  std::atomic<epoch> access{epoch::none};
  /// How many ranks are locked one by one.
  std::atomic<int> locks{0};
  /// The same for `MPI_PROC_NULL`, whose epoch only allows flushes.
  std::atomic<int> null_locks{0};
  /// The group of `MPI_Win_start`.
  std::vector<int> started;
  /// From `MPI_Win_post` to `MPI_Win_wait`: a receive for each rank of the group.
  std::optional<std::vector<request<status>>> exposure;
  std::vector<int> exposed_to;

  indexed_members group;
  info_object::pairs hints;
  /// Whether it was made with `alloc_shared_noncontig`, so that an empty part has no address.
  bool noncontiguous = false;

  // The attributes.
  void* base = MPI_BOTTOM;
  MPI_Aint size = 0;
  int unit = 1;
  int flavor;
  int model = MPI_WIN_UNIFIED;

  const registration<window_object> registered{*this};
};

inline window_object& window_of(MPI_Win handle) {
  return object_of<window_object>(handle);
}

/// For `MPI_Finalize`: releases the locks that the program still holds, since other ranks may wait
/// for them. No other thread may be in MPI.
void release_window_locks();

} // namespace tutti::detail::mpi
