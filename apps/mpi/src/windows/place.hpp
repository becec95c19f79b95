#pragma once

#include "windows/window.hpp"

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

  request<void> put(const buffer& from) const;
  request<void> get(const buffer& into) const;

  target& owner() const { return owner_; }
  const remote_window& view() const { return region_ ? *region_ : owner_.data(); }
  window_place where() const { return shape_ ? window_place{offset_, *shape_} : offset_; }

private:
  target& owner_;
  /// In a dynamic window.
  std::optional<remote_window> region_;
  std::uint64_t offset_ = 0;
  std::optional<layout> shape_;
};

} // namespace tutti::detail::mpi
