#pragma once

#include "apps/mpi/windows/window.hpp"

namespace tutti::detail::mpi {

/// The arguments that say where an access is aimed.
struct aim {
  int rank;
  MPI_Aint displacement;
  MPI_Count count;
  MPI_Datatype type;
};

/// The bytes of a target that an access concerns, as Tutti takes them.
class place {
public:
  /// There must be at least one byte. Fails if any is outside the target's memory.
  place(const window_object& of, const aim& at);

  /// Whether it lies in several regions of a dynamic window. Then only `pieces` can be accessed.
  bool scattered() const { return scattered_; }

  /// Its runs of bytes in their order, each within one region. Fails if one is not attached, or is
  /// not made of whole elements of that size.
  std::vector<place> pieces(MPI_Count element_size) const;

  MPI_Count size() const { return size_; }

  request<void> put(const buffer& from) const;
  request<void> get(const buffer& into) const;

  /// The lock around accumulates that are not atomic by themselves.
  ticket_lock update_lock() const { return window_.lock_at(rank_, signal::update_turn); }

  target& owner() const { return owner_; }
  const remote_window& view() const { return region_ ? *region_ : owner_.data(); }
  window_place where() const { return shape_ ? window_place{offset_, *shape_} : offset_; }

private:
  known_regions::region region_at(MPI_Count address) const;

  const window_object& window_;
  int rank_;
  target& owner_;
  /// From the start of the target's memory, or in a dynamic window as addresses.
  bounds reach_;
  MPI_Count size_ = 0;
  bool scattered_ = false;
  /// In a dynamic window.
  std::optional<remote_window> region_;
  std::uint64_t offset_ = 0;
  std::optional<layout> shape_;
};

} // namespace tutti::detail::mpi
