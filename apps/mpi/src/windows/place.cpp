#include "windows/place.hpp"

namespace tutti::detail::mpi {

place::place(const window_object& of, const aim& at) : owner_(of.at(at.rank)) {
  const window_share& share = owner_.share();
  const type_object& type = type_of(at.type);
  const bounds reach = type.reach(at.count);
  const bounds wanted = reach.moved(times(at.displacement, share.unit));
  if (of.flavor == MPI_WIN_FLAVOR_DYNAMIC) {
    auto found = owner_.regions.find(of.ranks(), at.rank, owner_.control(), wanted);
    offset_ = wanted.low - found.base;
    region_ = std::move(found.view);
  } else if (at.displacement < 0) {
    fail(MPI_ERR_DISP, "the displacement is {}", at.displacement);
  } else if (wanted.low < 0 || wanted.high > share.size) {
    fail(MPI_ERR_RMA_RANGE, "the bytes from {} up to {} are not within the {} of rank {}",
         wanted.low, wanted.high, share.size, at.rank);
  } else {
    offset_ = share.offset + wanted.low;
  }
  if (!type.is_run(at.count))
    shape_ = type.laid_at(at.count, -reach.low);
}

request<void> place::put(const buffer& from) const {
  return from.visit([&](const auto& data) { return view().put(where(), data); });
}

request<void> place::get(const buffer& into) const {
  return into.visit([&](const auto& data) { return view().get(where(), data); });
}

} // namespace tutti::detail::mpi
