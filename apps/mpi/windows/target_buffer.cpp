#include "apps/mpi/windows/target_buffer.hpp"

#include <tutti/pack.hpp>

namespace tutti::detail::mpi {

target_buffer::target_buffer(const window_object& win, const target_args& at)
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

region_cache::region target_buffer::region_at(MPI_Count address) const {
  return owner_.regions.find(window_.ranks(), rank_, owner_.control(), address);
}

std::vector<target_buffer> target_buffer::pieces(MPI_Count element_size) const {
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

request<void> target_buffer::put(const buffer& from) const {
  return from.visit([&](const auto& data) { return view().put(where(), data); });
}

request<void> target_buffer::get(const buffer& into) const {
  return into.visit([&](const auto& data) { return view().get(where(), data); });
}

} // namespace tutti::detail::mpi
