#pragma once

#include "apps/mpi/base/attributes.hpp"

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

/// Adds `bytes` to `base` as integers, since `base` may be `MPI_BOTTOM`, which is null.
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

  /// The bounds of `count` copies, at least one, each `stride` after the one before.
  bounds repeated(MPI_Count count, MPI_Count stride) const {
    const MPI_Count last = times(count - 1, stride);
    return {plus(low, std::min<MPI_Count>(last, 0)), plus(high, std::max<MPI_Count>(last, 0))};
  }
};

/// What the bits of a basic type mean.
enum class encoding : std::uint8_t { signed_integer, unsigned_integer, real, complex, extended };

/// A type's reducers, indexed by the distance of a predefined operation's handle from
/// `MPI_OP_NULL`.
using reducer_table = std::array<std::optional<reducer<void>>, 32>;

/// The object behind an `MPI_Datatype`. Once it is committed, any thread may use it.
struct type_object final : annotated_object {
  static constexpr object_kind own_kind = object_kind::type;
  using handle_type = MPI_Datatype;

  type_object() : annotated_object(own_kind) {}

  MPI_Count extent() const { return limits.width(); }

  /// Whether `count` elements are contiguous, in their order.
  bool is_run(MPI_Count count) const { return one_run && (count <= 1 || extent() == size); }

  /// The bytes that `count` elements touch, counted from the buffer's address.
  bounds footprint(MPI_Count count) const {
    return count == 0 || size == 0 ? bounds{} : data.repeated(count, extent());
  }

  /// The layout of `count` elements in a buffer whose address is at `offset`.
  layout laid_at(MPI_Count count, MPI_Count offset) const;

  MPI_Count size = 0;
  /// MPI's lower and upper bound, and in `data` the true ones.
  bounds limits;
  bounds data;
  /// Whether the program gave `limits`, as with `MPI_Type_create_resized`.
  bool resized = false;
  bool one_run = true;
  bool committed = false;
  MPI_Count alignment = 1;
  /// The layout of one element. Its offsets count from `data.low`.
  layout shape;

  /// The type signature, which is empty for a basic type, and its length in basic types.
  struct signature_entry {
    MPI_Count count;
    ref<const type_object> type;
  };
  std::vector<signature_entry> signature;
  MPI_Count basic_count = 0;

  /// The one predefined type that it is made of. Null if there are several, or none.
  const type_object* leaf = nullptr;

  // Only a predefined type has these.
  std::unique_ptr<const reducer_table> reducers;
  encoding bits = encoding::unsigned_integer;
  MPI_Count external_size = 0;

  /// The arguments of its constructor, for `MPI_Type_get_envelope` and `MPI_Type_get_contents`.
  struct constructor_args {
    int combiner = MPI_COMBINER_NAMED;
    std::vector<int> integers;
    std::vector<MPI_Aint> addresses;
    std::vector<MPI_Count> large_counts;
    std::vector<ref<type_object>> types;
  } contents;

  /// How many handles the program has. Freeing the last deletes the attributes.
  std::atomic<int> handles{1};
};

void predefine_types();

inline type_object& type_of(MPI_Datatype handle) {
  return object_of<type_object>(handle);
}

/// Fails unless `count` elements of the type may be sent. With a count of 0, any type will do, even
/// `MPI_DATATYPE_NULL`.
const type_object& committed_type(MPI_Datatype handle, MPI_Count count);

} // namespace tutti::detail::mpi
