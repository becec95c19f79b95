#include "apps/mpi/datatypes/buffer.hpp"

#include <tutti/pack.hpp>

namespace tutti::detail::mpi {

buffer buffer_of(const void* at, MPI_Count count, const type_object& type) {
  if (times(count, type.size) == 0)
    return {};
  const bounds footprint = type.footprint(count);
  const byte_span bytes{displaced(at, footprint.low), static_cast<std::size_t>(footprint.width())};
  if (at == MPI_IN_PLACE || bytes.data() == nullptr)
    fail(MPI_ERR_BUFFER, "the buffer is {}", at == MPI_IN_PLACE ? "MPI_IN_PLACE" : "null");
  return type.is_run(count) ? buffer{bytes} : buffer{bytes, type.laid_at(count, -footprint.low)};
}

buffer buffer_of_slow(const void* at, MPI_Count count, MPI_Datatype type) {
  return buffer_of(at, count, committed_type(type, count));
}

void buffer::pack_into(byte_span packed, std::size_t skipped) const {
  if (shape)
    must(pack(*shape, bytes, packed, byte_count{skipped}));
  else if (!packed.empty())
    std::memmove(packed.data(), bytes.data() + skipped, packed.size());
}

void buffer::unpack_from(std::span<const std::byte> packed, std::size_t skipped) const {
  if (shape)
    must(unpack(*shape, bytes, packed, byte_count{skipped}));
  else if (!packed.empty())
    std::memmove(bytes.data() + skipped, packed.data(), packed.size());
}

std::vector<std::byte> buffer::packed() const {
  std::vector<std::byte> copy(size());
  pack_into(copy);
  return copy;
}

} // namespace tutti::detail::mpi
