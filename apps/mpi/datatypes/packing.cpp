// `MPI_Pack` and its relatives. Packed data is what a message would carry. For "external32", each
// basic element of that is then converted.

#include "apps/mpi/datatypes/buffer.hpp"

#include <cfloat>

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

MPI_Count external_size_of(const type_object& type) {
  MPI_Count size = type.signature.empty() ? type.external_size : 0;
  for (const auto& [count, part] : type.signature)
    size += count * external_size_of(*part);
  return size;
}

MPI_Count external_size_of(const char* representation, MPI_Count count, MPI_Datatype type) {
  if (std::string_view{&pointee(representation)} != "external32")
    fail(MPI_ERR_UNSUPPORTED_DATAREP, "the representation '{}' is unknown", representation);
  return times(count, external_size_of(committed_type(type, count)));
}

#if LDBL_MANT_DIG == 113
using quadruple = long double;
#else
__extension__ using quadruple = __float128;
#endif

template <class From, class To>
void recode(std::byte* number) {
  static_assert(sizeof(From) == sizeof(To));
  From given;
  std::memcpy(&given, number, sizeof given);
  const auto made = static_cast<To>(given);
  std::memcpy(number, &made, sizeof made);
}

/// Converts between packed data and "external32", which is big-endian and has its own sizes.
class converter {
public:
  enum class way { outward, inward };

  converter(way direction, byte_span native, byte_span external)
      : outward_(direction == way::outward), native_(native.data()), external_(external.data()) {}

  void convert(const type_object& type, MPI_Count count) {
    if (type.size == 0)
      return;
    for (MPI_Count i = 0; i < count; ++i) {
      for (const auto& [repeats, part] : type.signature)
        convert(*part, repeats);
      if (type.signature.empty())
        convert_basic(type);
    }
  }

private:
  static_assert(std::endian::native == std::endian::little);

  void convert_basic(const type_object& type) {
    const int numbers = type.bits == encoding::complex || type.size == 32 ? 2 : 1;
    for (int i = 0; i < numbers; ++i)
      convert_number(type.bits, type.size / numbers, type.external_size / numbers);
  }

  void convert_number(encoding bits, MPI_Count size, MPI_Count external_size) {
    if (outward_) {
      if (bits == encoding::extended)
        recode<long double, quadruple>(native_);
      std::reverse_copy(native_, native_ + external_size, external_);
    } else {
      const bool negative = bits == encoding::signed_integer && external_[0] >= std::byte{0x80};
      std::fill_n(native_, size, negative ? std::byte{0xff} : std::byte{});
      std::reverse_copy(external_, external_ + external_size, native_);
      if (bits == encoding::extended)
        recode<quadruple, long double>(native_);
    }
    native_ += size;
    external_ += external_size;
  }

  bool outward_;
  std::byte* native_;
  std::byte* external_;
};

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
  auto native = buffer_of(from, count, type).packed();
  converter{converter::way::outward, native, next}.convert(committed_type(type, count), count);
  advance(position, next);
}

void unpack_external(const char* representation, const void* packed, MPI_Count capacity,
                     auto* position, void* into, MPI_Count count, MPI_Datatype type) {
  const auto next = next_bytes(packed, capacity, pointee(position),
                               external_size_of(representation, count, type));
  const buffer data = buffer_of(into, count, type);
  std::vector<std::byte> native(data.size());
  converter{converter::way::inward, native, next}.convert(committed_type(type, count), count);
  data.unpack_from(native);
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
