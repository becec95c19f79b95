#pragma once

// Turns a call's address, count and datatype into the bytes and the layout that Tutti takes.

#include "apps/mpi/datatypes/datatype.hpp"

namespace tutti::detail::mpi {

using byte_span = std::span<std::byte>;

/// An address, a count and a datatype, as Tutti takes them.
struct buffer {
  byte_span bytes;
  /// Where the data lies within `bytes`. Absent if it is contiguous.
  std::optional<layout> shape;

  std::size_t size() const { return shape ? shape->size().value() : bytes.size(); }

  /// Calls `use` with the plain bytes, or with the bytes and their layout.
  auto visit(auto use) const { return shape ? use(shaped<byte_span>{bytes, *shape}) : use(bytes); }

  // These move as many bytes of the data as `packed` has, after the first `skipped`.
  void pack_into(byte_span packed, std::size_t skipped = 0) const;
  void unpack_from(std::span<const std::byte> packed, std::size_t skipped = 0) const;
  std::vector<std::byte> packed() const;
};

/// The sizes of the predefined types without gaps, by their handles. All others have 0.
inline std::array<std::uint8_t, predefined_objects.size()> plain_sizes{};

/// The fast path: sets `bytes` and returns true if `type` is predefined and has no gaps, `at` is
/// real memory, and `count` cannot overflow.
[[gnu::always_inline]] inline bool find_plain(const void* at, MPI_Count count, MPI_Datatype type,
                                              byte_span& bytes) {
  if (number_of(type) >= plain_sizes.size() || plain_sizes[number_of(type)] == 0 ||
      static_cast<std::uint64_t>(count) >> 56 != 0 || number_of(at) <= number_of(MPI_IN_PLACE))
      [[unlikely]]
    return false;
  bytes = {displaced(at, 0), static_cast<std::size_t>(count) * plain_sizes[number_of(type)]};
  return true;
}

buffer buffer_of(const void* at, MPI_Count count, const type_object& type);
buffer buffer_of_slow(const void* at, MPI_Count count, MPI_Datatype type);

inline buffer buffer_of(const void* at, MPI_Count count, MPI_Datatype type) {
  byte_span bytes;
  return find_plain(at, count, type, bytes) ? buffer{bytes} : buffer_of_slow(at, count, type);
}

} // namespace tutti::detail::mpi
