#include "apps/mpi/windows/place.hpp"

#include <tutti/pack.hpp>

namespace tutti::detail::mpi {

place::place(const window_object& of, const aim& at)
    : window_(of), rank_(at.rank), owner_(of.at(at.rank)) {
  const window_share& share = owner_.share();
  const type_object& type = type_of(at.type);
  const bounds relative = type.reach(at.count);
  reach_ = relative.moved(times(at.displacement, share.unit));
  size_ = times(at.count, type.size);
  if (of.flavor == MPI_WIN_FLAVOR_DYNAMIC) {
    auto found = region_at(reach_.low);
    offset_ = reach_.low - found.base;
    scattered_ = reach_.high > found.end();
    region_ = std::move(found.view);
  } else if (at.displacement < 0) {
    fail(MPI_ERR_DISP, "the displacement is {}", at.displacement);
  } else if (reach_.low < 0 || reach_.high > share.size) {
    fail(MPI_ERR_RMA_RANGE, "the bytes from {} up to {} are not within the {} of rank {}",
         reach_.low, reach_.high, share.size, at.rank);
  } else {
    offset_ = share.offset + reach_.low;
  }
  if (!type.is_run(at.count))
    shape_ = type.laid_at(at.count, -relative.low);
}

known_regions::region place::region_at(MPI_Count address) const {
  return owner_.regions.find(window_.ranks(), rank_, owner_.control(), address);
}

std::vector<place> place::pieces(MPI_Count element_size) const {
  const auto width = static_cast<std::size_t>(reach_.width());
  std::vector<place> all;
  for (const byte_run run :
       shape_ ? must(runs_of(*shape_, width)) : std::vector{byte_run{0, width}}) {
    MPI_Count next = reach_.low + static_cast<MPI_Count>(run.offset);
    for (const MPI_Count end = next + static_cast<MPI_Count>(run.length); next < end;) {
      const MPI_Count length = std::min(end, region_at(next).end()) - next;
      if (length % element_size != 0)
        fail(MPI_ERR_RMA_RANGE, "an element at {:#x} is not one run within one attached region",
             next + length - length % element_size);
      all.emplace_back(window_, aim{rank_, next, length, MPI_BYTE});
      next += length;
    }
  }
  return all;
}

request<void> place::put(const buffer& from) const {
  return from.visit([&](const auto& data) { return view().put(where(), data); });
}

request<void> place::get(const buffer& into) const {
  return into.visit([&](const auto& data) { return view().get(where(), data); });
}

} // namespace tutti::detail::mpi
