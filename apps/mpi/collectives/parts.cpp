#include "apps/mpi/collectives/parts.hpp"

namespace tutti::detail::mpi {

parted<byte_span> part_list::whole() const {
  std::optional<bounds> all;
  bool runs = true;
  for (const auto& [type, count, offset] : parts) {
    if (times(count, type->size) == 0)
      continue;
    const bounds footprint = type->footprint(count).moved(offset);
    all = all ? all->joined(footprint) : footprint;
    runs = runs && type->is_run(count);
  }
  const MPI_Count low = all.value_or(bounds{}).low;
  const byte_span bytes = buffer_of(displaced(base, base == MPI_IN_PLACE ? 0 : low),
                                    all.value_or(bounds{}).width(), MPI_BYTE)
                              .bytes;
  if (!runs) {
    std::vector<layout> layouts;
    for (const auto& [type, count, offset] : parts)
      layouts.push_back(type->laid_at(count, plus(offset, -low)));
    return in_laid_out_parts(byte_span{bytes}, std::move(layouts));
  }
  std::vector<std::size_t> sizes;
  std::vector<std::size_t> starts;
  for (const auto& [type, count, offset] : parts) {
    sizes.push_back(count * type->size);
    starts.push_back(sizes.back() == 0 ? 0 : offset + type->data.low - low);
  }
  return in_parts(byte_span{bytes}, std::move(sizes), std::move(starts));
}

std::vector<buffer> part_list::separate() const {
  std::vector<buffer> each;
  for (const auto& [type, count, offset] : parts)
    each.push_back(buffer_of(displaced(base, offset), count, *type));
  return each;
}

} // namespace tutti::detail::mpi
