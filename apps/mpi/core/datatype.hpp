#pragma once

#include "apps/mpi/core/object.hpp"

#include <tutti/buffers.hpp>
#include <tutti/reducer.hpp>

namespace tutti::detail::mpi {

// Arithmetic on sizes and displacements, which fails rather than overflows.

inline MPI_Count plus(MPI_Count a, MPI_Count b) {
  MPI_Count sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) [[unlikely]]
    fail(MPI_ERR_VALUE_TOO_LARGE, "{} plus {} overflows 64 bits", a, b);
  return sum;
}

inline MPI_Count times(MPI_Count a, MPI_Count b) {
  MPI_Count product = 0;
  if (__builtin_mul_overflow(a, b, &product)) [[unlikely]]
    fail(MPI_ERR_VALUE_TOO_LARGE, "{} times {} overflows 64 bits", a, b);
  return product;
}

/// By way of integers, since `base` may be `MPI_BOTTOM`.
inline std::byte* displaced(const void* base, MPI_Count bytes) {
  return reinterpret_cast<std::byte*>(number_of(base) + static_cast<std::uintptr_t>(bytes));
}

/// The bytes from `low` up to `high`.
struct bounds {
  MPI_Count low = 0;
  MPI_Count high = 0;

  MPI_Count width() const { return high - low; }
  bounds moved(MPI_Count by) const { return {plus(low, by), plus(high, by)}; }
  bounds joined(bounds other) const {
    return {std::min(low, other.low), std::max(high, other.high)};
  }

  /// Of `count` such stretches, at least one, each `stride` after the one before.
  bounds repeated(MPI_Count count, MPI_Count stride) const {
    const MPI_Count last = times(count - 1, stride);
    return {plus(low, std::min<MPI_Count>(last, 0)), plus(high, std::max<MPI_Count>(last, 0))};
  }
};

/// What the bits of a basic type mean.
enum class encoding : std::uint8_t { signed_integer, unsigned_integer, real, complex, extended };

/// By the distance of a predefined operation's handle from `MPI_OP_NULL`.
using reducer_table = std::array<std::optional<reducer<void>>, 32>;

struct type_object final : annotated_object {
  static constexpr object_kind own_kind = object_kind::type;
  using handle_type = MPI_Datatype;

  type_object() : annotated_object(own_kind) {}

  MPI_Count extent() const { return limits.width(); }

  /// Whether `count` of these are one run of bytes.
  bool is_run(MPI_Count count) const { return one_run && (count <= 1 || extent() == size); }

  /// The bytes that `count` of these touch, from the buffer's address.
  bounds reach(MPI_Count count) const {
    return count == 0 || size == 0 ? bounds{} : data.repeated(count, extent());
  }

  /// Those bytes in their order, for a buffer whose address is at `offset`.
  layout laid_at(MPI_Count count, MPI_Count offset) const;

  MPI_Count size = 0;
  /// The lower and upper bound, and the true ones.
  bounds limits;
  bounds data;
  /// Whether `limits` were given, and not worked out.
  bool resized = false;
  bool one_run = true;
  bool committed = false;
  MPI_Count alignment = 1;
  /// Of one element. Its offsets count from `data.low`.
  layout shape;

  /// The type signature, of which a basic type has none, and its length in basic types.
  struct stretch {
    MPI_Count count;
    ref<const type_object> type;
  };
  std::vector<stretch> signature;
  MPI_Count basic_count = 0;

  /// The one predefined type that it is made of. Null if there are several, or none.
  const type_object* leaf = nullptr;

  // Of a predefined type.
  std::unique_ptr<const reducer_table> reducers;
  encoding bits = encoding::unsigned_integer;
  MPI_Count external_size = 0;

  /// How it was made.
  struct recipe {
    int combiner = MPI_COMBINER_NAMED;
    std::vector<int> integers;
    std::vector<MPI_Aint> addresses;
    std::vector<MPI_Count> large_counts;
    std::vector<ref<type_object>> types;
  } made_by;

  /// How many handles the program has. Freeing the last deletes the attributes.
  std::atomic<int> handles{1};
};

void predefine_types();

inline type_object& type_of(MPI_Datatype handle) {
  return object_of<type_object>(handle);
}

/// For a type that data is to move by. With a count of 0, `MPI_DATATYPE_NULL` will do.
const type_object& committed_type(MPI_Datatype handle, MPI_Count count);

using byte_span = std::span<std::byte>;

/// An address, a count and a datatype, as Tutti takes them.
struct buffer {
  byte_span bytes;
  /// Unless the data is all of `bytes`.
  std::optional<layout> shape;

  std::size_t size() const { return shape ? shape->size().value() : bytes.size(); }

  shaped<byte_span> with_layout() const {
    return {bytes, shape ? *shape : layout::contiguous(byte_count{bytes.size()})};
  }

  /// Calls `use` with a buffer of Tutti's.
  auto visit(auto use) const { return shape ? use(with_layout()) : use(bytes); }

  // These move the first bytes of the data, as many as `packed` has.
  void pack_into(byte_span packed) const;
  void unpack_from(std::span<const std::byte> packed) const;
  std::vector<std::byte> packed() const;
};

/// The sizes of the predefined types without gaps, by their handles. All others have 0.
inline std::array<std::uint8_t, predefined_objects.size()> plain_sizes{};

/// Sets `bytes`, if this is the common case: real memory with elements of such a type.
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
buffer unusual_buffer(const void* at, MPI_Count count, MPI_Datatype type);

inline buffer buffer_of(const void* at, MPI_Count count, MPI_Datatype type) {
  byte_span bytes;
  return find_plain(at, count, type, bytes) ? buffer{bytes} : unusual_buffer(at, count, type);
}

} // namespace tutti::detail::mpi
