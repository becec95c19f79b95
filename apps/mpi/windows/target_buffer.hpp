#pragma once

#include "apps/mpi/windows/window.hpp"

#include <tutti/pack.hpp>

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
  target_buffer(const window_object& win, const target_args& at)
      : window_(win), rank_(at.rank), owner_(win.at(at.rank)) {
    const target_info& info = owner_.info();
    const type_object& type = type_of(at.type);
    const bounds relative = type.footprint(at.count);
    footprint_ = relative.moved(times(at.displacement, info.unit));
    size_ = times(at.count, type.size);
    if (win.flavor == MPI_WIN_FLAVOR_DYNAMIC) {
      auto found = region_at(footprint_.low);
      offset_ = footprint_.low - found.base;
      scattered_ = footprint_.high > found.end();
      region_ = std::move(found.view);
    } else if (at.displacement < 0) {
      fail(MPI_ERR_DISP, "the displacement is {}", at.displacement);
    } else if (footprint_.low < 0 || footprint_.high > info.size) {
      fail(MPI_ERR_RMA_RANGE, "the bytes from {} up to {} are not within the {} of rank {}",
           footprint_.low, footprint_.high, info.size, at.rank);
    } else {
      offset_ = info.offset + footprint_.low;
    }
    if (!type.is_run(at.count))
      shape_ = type.laid_at(at.count, -relative.low);
  }

  /// Whether it lies in several regions of a dynamic window. Then only `pieces` can be accessed.
  bool scattered() const { return scattered_; }

  /// Its runs of bytes in their order, each within one region. Fails if one is not attached, or is
  /// not made of whole elements of that size.
  std::vector<target_buffer> pieces(MPI_Count element_size) const {
    const auto width = static_cast<std::size_t>(footprint_.width());
    std::vector<target_buffer> all;
    for (const byte_run run :
         shape_ ? must(runs_of(*shape_, width)) : std::vector{byte_run{0, width}}) {
      MPI_Count next = footprint_.low + static_cast<MPI_Count>(run.offset);
      for (const MPI_Count end = next + static_cast<MPI_Count>(run.length); next < end;) {
        const MPI_Count length = std::min(end, region_at(next).end()) - next;
        if (length % element_size != 0)
          fail(MPI_ERR_RMA_RANGE, "an element at {:#x} is not one run within one attached region",
               next + length - length % element_size);
        all.emplace_back(window_, target_args{rank_, next, length, MPI_BYTE});
        next += length;
      }
    }
    return all;
  }

  MPI_Count size() const { return size_; }

  request<void> put(const buffer& from) const {
    return from.visit([&](const auto& data) { return view().put(where(), data); });
  }

  request<void> get(const buffer& into) const {
    return into.visit([&](const auto& data) { return view().get(where(), data); });
  }

  /// The lock around accumulates that are not atomic by themselves.
  ticket_lock accumulate_lock() const { return window_.lock_at(rank_, signal::accumulate_lock); }

  target& owner() const { return owner_; }

  const remote_window& view() const {
    const remote_window& found = region_ ? *region_ : owner_.data();
    // Only an epoch that a fence ends has to wait for the target in any case.
    found.expect_polling_owner(window_.access.load(std::memory_order_relaxed) ==
                               window_object::epoch::fenced);
    return found;
  }

  window_place where() const { return shape_ ? window_place{offset_, *shape_} : offset_; }

private:
  region_cache::region region_at(MPI_Count address) const {
    return owner_.regions.find(window_.ranks(), rank_, owner_.control(), address);
  }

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
