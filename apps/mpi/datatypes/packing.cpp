// `MPI_Pack` and its relatives. Packed data is what a message would carry.

#include "apps/mpi/datatypes/external32.hpp"

namespace tutti::detail::mpi {

namespace {

/// The next `size` bytes of a packing buffer.
byte_span next_bytes(const void* packed, MPI_Count capacity, MPI_Count position, MPI_Count size) {
  if (position < 0 || capacity < 0)
    fail(MPI_ERR_ARG, "the position is {} and the size {}", position, capacity);
  if (size > capacity - position)
    fail(MPI_ERR_TRUNCATE, "{} bytes from {} on do not fit a buffer of {}", size, position,
         capacity);
  if (packed == nullptr && size != 0)
    fail(MPI_ERR_BUFFER, "the buffer is null");
  return {displaced(packed, position), static_cast<std::size_t>(size)};
}

template <class Count>
void advance(Count* position, byte_span past) {
  *position += static_cast<Count>(past.size());
}

MPI_Count external_size_of(const char* representation, MPI_Count count, MPI_Datatype type) {
  if (std::string_view{&pointee(representation)} != "external32")
    fail(MPI_ERR_UNSUPPORTED_DATAREP, "the representation '{}' is unknown", representation);
  return times(count, external32_size(committed_type(type, count)));
}

namespace calls {

void pack(const void* from, MPI_Count count, MPI_Datatype type, void* packed, MPI_Count capacity,
          auto* position, MPI_Comm comm) {
  checked_object(comm, object_kind::comm);
  const buffer data = buffer_of(from, count, type);
  const auto next = next_bytes(packed, capacity, pointee(position), data.size());
  data.pack_into(next);
  advance(position, next);
}

void unpack(const void* packed, MPI_Count capacity, auto* position, void* into, MPI_Count count,
            MPI_Datatype type, MPI_Comm comm) {
  checked_object(comm, object_kind::comm);
  const buffer data = buffer_of(into, count, type);
  const auto next = next_bytes(packed, capacity, pointee(position), data.size());
  data.unpack_from(next);
  advance(position, next);
}

void pack_size(MPI_Count count, MPI_Datatype type, MPI_Comm comm, auto* size) {
  checked_object(comm, object_kind::comm);
  if (count < 0)
    fail(MPI_ERR_COUNT, "the count is {}", count);
  store_count(size, times(count, type_of(type).size));
}

void pack_external(const char* representation, const void* from, MPI_Count count, MPI_Datatype type,
                   void* packed, MPI_Count capacity, auto* position) {
  const auto next = next_bytes(packed, capacity, pointee(position),
                               external_size_of(representation, count, type));
  to_external32(from, count, committed_type(type, count), next);
  advance(position, next);
}

void unpack_external(const char* representation, const void* packed, MPI_Count capacity,
                     auto* position, void* into, MPI_Count count, MPI_Datatype type) {
  const auto next = next_bytes(packed, capacity, pointee(position),
                               external_size_of(representation, count, type));
  from_external32(into, count, committed_type(type, count), next);
  advance(position, next);
}

void pack_external_size(const char* representation, MPI_Count count, MPI_Datatype type,
                        auto* size) {
  store_count(size, external_size_of(representation, count, type));
}

} // namespace calls

} // namespace

} // namespace tutti::detail::mpi

#include "packing.entries"
