#include "apps/mpi/datatypes/external32.hpp"

#include <cfloat>

namespace tutti::detail::mpi {

namespace {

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

/// Converts between packed data and "external32".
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

} // namespace

MPI_Count external32_size(const type_object& type) {
  MPI_Count size = type.signature.empty() ? type.external_size : 0;
  for (const auto& [count, part] : type.signature)
    size += count * external32_size(*part);
  return size;
}

void to_external32(const void* from, MPI_Count count, const type_object& type, byte_span external) {
  auto native = buffer_of(from, count, type).packed();
  converter{converter::way::outward, native, external}.convert(type, count);
}

void from_external32(void* into, MPI_Count count, const type_object& type, byte_span external) {
  const buffer data = buffer_of(into, count, type);
  std::vector<std::byte> native(data.size());
  converter{converter::way::inward, native, external}.convert(type, count);
  data.unpack_from(native);
}

} // namespace tutti::detail::mpi
