#pragma once

#include "apps/mpi/windows/window.hpp"

namespace tutti::detail::mpi {

/// The arguments that name memory of the target.
struct target_args {
  int rank;
  MPI_Aint displacement;
  MPI_Count count;
  MPI_Datatype type;
};

/// The bytes at a target that one access concerns, as a view, an offset and a layout for Tutti.
class target_buffer {
public:
  /// There must be at least one byte. Fails if any is outside the target's memory.
  target_buffer(const window_object& win, const target_args& at);

  /// Whether it lies in several regions of a dynamic window. Then only `pieces` can be accessed.
  bool scattered() const { return scattered_; }

  /// Its runs of bytes in their order, each within one region. Fails if one is not attached, or is
  /// not made of whole elements of that size.
  std::vector<target_buffer> pieces(MPI_Count element_size) const;

  MPI_Count size() const { return size_; }

  request<void> put(const buffer& from) const;
  request<void> get(const buffer& into) const;

  /// The lock around accumulates that are not atomic by themselves.
  ticket_lock accumulate_lock() const { return window_.lock_at(rank_, signal::accumulate_lock); }

  target& owner() const { return owner_; }
  const remote_window& view() const { return region_ ? *region_ : owner_.data(); }
  window_place where() const { return shape_ ? window_place{offset_, *shape_} : offset_; }

private:
  region_cache::region region_at(MPI_Count address) const;

  const window_object& window_;
  int rank_;
  target& owner_;
  /// Counted from the start of the target's memory. In a dynamic window they are addresses.
  bounds footprint_;
  MPI_Count size_ = 0;
  bool scattered_ = false;
  /// In a dynamic window, the region that has the first byte.
  std::optional<remote_window> region_;
  std::uint64_t offset_ = 0;
  std::optional<layout> shape_;
};

} // namespace tutti::detail::mpi
