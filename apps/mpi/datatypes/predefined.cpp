// The predefined datatypes, and the reducers that the predefined operations have for each.

#include "apps/mpi/datatypes/buffer.hpp"

#include <complex>
#include <cwchar>

namespace tutti::detail::mpi {

namespace {

std::optional<reducer<void>>& slot(reducer_table& table, MPI_Op op) {
  return table[number_of(op) - number_of(MPI_OP_NULL)];
}

/// Makes a reducer for one of the few types that Tutti has no kernels for.
template <class T>
reducer<void> elementwise(T (*combine)(T, T)) {
  const auto over_runs = [combine](std::byte* to, const std::byte* left, const std::byte* right,
                                   std::size_t bytes) {
    for (std::size_t at = 0; at < bytes; at += sizeof(T)) {
      std::array<T, 2> both;
      std::memcpy(&both[0], left + at, sizeof(T));
      std::memcpy(&both[1], right + at, sizeof(T));
      both[0] = combine(both[0], both[1]);
      std::memcpy(to + at, &both[0], sizeof(T));
    }
  };
  return make_reducer(sizeof(T), over_runs, commutative);
}

template <class T>
void add_built_in(reducer_table& table, MPI_Op op, auto how) {
  if constexpr (requires { make_reducer<T>(how); })
    slot(table, op) = make_reducer<T>(how);
}

template <class T>
std::unique_ptr<reducer_table> reducers_for() {
  auto made = std::make_unique<reducer_table>();
  reducer_table& table = *made;
  add_built_in<T>(table, MPI_SUM, sum);
  add_built_in<T>(table, MPI_PROD, product);
  add_built_in<T>(table, MPI_MIN, min);
  add_built_in<T>(table, MPI_MAX, max);
  add_built_in<T>(table, MPI_LAND, logical_and);
  add_built_in<T>(table, MPI_LOR, logical_or);
  add_built_in<T>(table, MPI_LXOR, logical_xor);
  add_built_in<T>(table, MPI_BAND, bitwise_and);
  add_built_in<T>(table, MPI_BOR, bitwise_or);
  add_built_in<T>(table, MPI_BXOR, bitwise_xor);
  add_built_in<T>(table, MPI_MINLOC, min_location);
  add_built_in<T>(table, MPI_MAXLOC, max_location);
  if constexpr (std::is_same_v<T, long double> || std::is_same_v<T, std::complex<long double>>) {
    slot(table, MPI_SUM) = elementwise<T>([](T a, T b) { return a + b; });
    slot(table, MPI_PROD) = elementwise<T>([](T a, T b) { return a * b; });
  }
  if constexpr (std::is_same_v<T, long double>) {
    slot(table, MPI_MIN) = elementwise<T>([](T a, T b) { return std::min(a, b); });
    slot(table, MPI_MAX) = elementwise<T>([](T a, T b) { return std::max(a, b); });
  }
  return made;
}

type_object& add_type(MPI_Datatype handle, const char* name, MPI_Count size, MPI_Count alignment) {
  auto* type = new type_object;
  type->name = name;
  type->size = type->external_size = size;
  type->limits = type->data = {0, size};
  type->alignment = alignment;
  type->shape = layout::contiguous(byte_count(size));
  type->committed = true;
  type->basic_count = 1;
  type->leaf = type;
  predefine(handle, type);
  plain_sizes[number_of(handle)] = static_cast<std::uint8_t>(size);
  return *type;
}

/// Stands for a type of Fortran that C++ lacks. It can be sent, but not reduced.
template <std::size_t Size, encoding Bits>
struct alignas(16) opaque {
  static constexpr encoding bits = Bits;
  std::array<std::byte, Size> bytes;
};

template <class T>
constexpr encoding encoding_of() {
  if constexpr (requires { T::bits; })
    return T::bits;
  else if constexpr (std::is_same_v<T, long double> || std::is_same_v<T, std::complex<long double>>)
    return encoding::extended;
  else if constexpr (requires { typename T::value_type; })
    return encoding::complex;
  else if constexpr (std::is_floating_point_v<T> || std::is_same_v<T, float16>)
    return encoding::real;
  else
    return std::is_signed_v<T> ? encoding::signed_integer : encoding::unsigned_integer;
}

template <class T>
void add_basic(MPI_Datatype handle, const char* name) {
  type_object& type = add_type(handle, name, sizeof(T), alignof(T));
  type.reducers = reducers_for<T>();
  type.bits = encoding_of<T>();
}

template <class Value, class Index>
struct value_and_index {
  Value value;
  Index index;

  static value_and_index least(value_and_index a, value_and_index b) {
    return b.value < a.value || (b.value == a.value && b.index < a.index) ? b : a;
  }
  static value_and_index greatest(value_and_index a, value_and_index b) {
    return b.value > a.value || (b.value == a.value && b.index < a.index) ? b : a;
  }
};

template <class Value, class Index = int>
void add_pair(MPI_Datatype handle, const char* name, MPI_Datatype value, MPI_Datatype index) {
  using pair = value_and_index<Value, Index>;
  type_object& type = add_type(handle, name, sizeof(Value) + sizeof(Index), alignof(pair));
  type.limits.high = sizeof(pair);
  type.data.high = offsetof(pair, index) + sizeof(Index);
  type.one_run = type.data.high == type.size;
  type.shape =
      layout::structure({{0, layout::of<Value>()}, {offsetof(pair, index), layout::of<Index>()}});
  type.signature = {{1, &type_of(value)}, {1, &type_of(index)}};
  type.basic_count = 2;
  if (!type.is_run(2))
    plain_sizes[number_of(handle)] = 0;
  auto table = reducers_for<std::conditional_t<std::is_same_v<Index, int>, located<Value>, pair>>();
  if (!slot(*table, MPI_MINLOC)) {
    slot(*table, MPI_MINLOC) = elementwise(pair::least);
    slot(*table, MPI_MAXLOC) = elementwise(pair::greatest);
  }
  type.reducers = std::move(table);
}

#define TUTTI_NAMED(handle) handle, #handle

void predefine_c_types() {
  add_basic<MPI_Aint>(TUTTI_NAMED(MPI_AINT));
  add_basic<MPI_Count>(TUTTI_NAMED(MPI_COUNT));
  add_basic<MPI_Offset>(TUTTI_NAMED(MPI_OFFSET));
  add_basic<std::byte>(TUTTI_NAMED(MPI_PACKED));
  add_basic<unsigned char>(TUTTI_NAMED(MPI_BYTE));
  add_basic<char>(TUTTI_NAMED(MPI_CHAR));
  add_basic<wchar_t>(TUTTI_NAMED(MPI_WCHAR));
  add_basic<signed char>(TUTTI_NAMED(MPI_SIGNED_CHAR));
  add_basic<unsigned char>(TUTTI_NAMED(MPI_UNSIGNED_CHAR));
  add_basic<short>(TUTTI_NAMED(MPI_SHORT));
  add_basic<int>(TUTTI_NAMED(MPI_INT));
  add_basic<long>(TUTTI_NAMED(MPI_LONG));
  add_basic<long long>(MPI_LONG_LONG, "MPI_LONG_LONG_INT");
  add_basic<unsigned short>(TUTTI_NAMED(MPI_UNSIGNED_SHORT));
  add_basic<unsigned>(TUTTI_NAMED(MPI_UNSIGNED));
  add_basic<unsigned long>(TUTTI_NAMED(MPI_UNSIGNED_LONG));
  add_basic<unsigned long long>(TUTTI_NAMED(MPI_UNSIGNED_LONG_LONG));
  add_basic<std::int8_t>(TUTTI_NAMED(MPI_INT8_T));
  add_basic<std::int16_t>(TUTTI_NAMED(MPI_INT16_T));
  add_basic<std::int32_t>(TUTTI_NAMED(MPI_INT32_T));
  add_basic<std::int64_t>(TUTTI_NAMED(MPI_INT64_T));
  add_basic<std::uint8_t>(TUTTI_NAMED(MPI_UINT8_T));
  add_basic<std::uint16_t>(TUTTI_NAMED(MPI_UINT16_T));
  add_basic<std::uint32_t>(TUTTI_NAMED(MPI_UINT32_T));
  add_basic<std::uint64_t>(TUTTI_NAMED(MPI_UINT64_T));
  add_basic<bool>(TUTTI_NAMED(MPI_C_BOOL));
  add_basic<bool>(TUTTI_NAMED(MPI_CXX_BOOL));
  add_basic<float>(TUTTI_NAMED(MPI_FLOAT));
  add_basic<double>(TUTTI_NAMED(MPI_DOUBLE));
  add_basic<long double>(TUTTI_NAMED(MPI_LONG_DOUBLE));
  add_basic<std::complex<float>>(MPI_C_FLOAT_COMPLEX, "MPI_C_COMPLEX");
  add_basic<std::complex<float>>(TUTTI_NAMED(MPI_CXX_FLOAT_COMPLEX));
  add_basic<std::complex<double>>(TUTTI_NAMED(MPI_C_DOUBLE_COMPLEX));
  add_basic<std::complex<double>>(TUTTI_NAMED(MPI_CXX_DOUBLE_COMPLEX));
  add_basic<std::complex<long double>>(TUTTI_NAMED(MPI_C_LONG_DOUBLE_COMPLEX));
  add_basic<std::complex<long double>>(TUTTI_NAMED(MPI_CXX_LONG_DOUBLE_COMPLEX));
  add_pair<short>(TUTTI_NAMED(MPI_SHORT_INT), MPI_SHORT, MPI_INT);
  add_pair<int>(TUTTI_NAMED(MPI_2INT), MPI_INT, MPI_INT);
  add_pair<long>(TUTTI_NAMED(MPI_LONG_INT), MPI_LONG, MPI_INT);
  add_pair<float>(TUTTI_NAMED(MPI_FLOAT_INT), MPI_FLOAT, MPI_INT);
  add_pair<double>(TUTTI_NAMED(MPI_DOUBLE_INT), MPI_DOUBLE, MPI_INT);
  add_pair<long double>(TUTTI_NAMED(MPI_LONG_DOUBLE_INT), MPI_LONG_DOUBLE, MPI_INT);
  type_of(MPI_LONG).external_size = type_of(MPI_UNSIGNED_LONG).external_size = 4;
  type_of(MPI_WCHAR).external_size = 2;
  type_of(MPI_WCHAR).bits = encoding::unsigned_integer;
}

/// C programs use Fortran's types too. They have the sizes that Fortran compilers give by default.
void predefine_fortran_types() {
  add_basic<char>(TUTTI_NAMED(MPI_CHARACTER));
  add_basic<std::int32_t>(TUTTI_NAMED(MPI_LOGICAL));
  add_basic<std::int8_t>(TUTTI_NAMED(MPI_LOGICAL1));
  add_basic<std::int16_t>(TUTTI_NAMED(MPI_LOGICAL2));
  add_basic<std::int32_t>(TUTTI_NAMED(MPI_LOGICAL4));
  add_basic<std::int64_t>(TUTTI_NAMED(MPI_LOGICAL8));
  add_basic<opaque<16, encoding::signed_integer>>(TUTTI_NAMED(MPI_LOGICAL16));
  add_basic<std::int32_t>(TUTTI_NAMED(MPI_INTEGER));
  add_basic<std::int8_t>(TUTTI_NAMED(MPI_INTEGER1));
  add_basic<std::int16_t>(TUTTI_NAMED(MPI_INTEGER2));
  add_basic<std::int32_t>(TUTTI_NAMED(MPI_INTEGER4));
  add_basic<std::int64_t>(TUTTI_NAMED(MPI_INTEGER8));
  add_basic<opaque<16, encoding::signed_integer>>(TUTTI_NAMED(MPI_INTEGER16));
  add_basic<float>(TUTTI_NAMED(MPI_REAL));
  add_basic<double>(TUTTI_NAMED(MPI_DOUBLE_PRECISION));
  add_basic<float16>(TUTTI_NAMED(MPI_REAL2));
  add_basic<float>(TUTTI_NAMED(MPI_REAL4));
  add_basic<double>(TUTTI_NAMED(MPI_REAL8));
  add_basic<opaque<16, encoding::real>>(TUTTI_NAMED(MPI_REAL16));
  add_basic<std::complex<float>>(TUTTI_NAMED(MPI_COMPLEX));
  add_basic<std::complex<double>>(TUTTI_NAMED(MPI_DOUBLE_COMPLEX));
  add_type(TUTTI_NAMED(MPI_COMPLEX4), 4, 2).bits = encoding::complex;
  add_basic<std::complex<float>>(TUTTI_NAMED(MPI_COMPLEX8));
  add_basic<std::complex<double>>(TUTTI_NAMED(MPI_COMPLEX16));
  add_basic<opaque<32, encoding::complex>>(TUTTI_NAMED(MPI_COMPLEX32));
  add_pair<int>(TUTTI_NAMED(MPI_2INTEGER), MPI_INTEGER, MPI_INTEGER);
  add_pair<float, float>(TUTTI_NAMED(MPI_2REAL), MPI_REAL, MPI_REAL);
  add_pair<double, double>(TUTTI_NAMED(MPI_2DOUBLE_PRECISION), MPI_DOUBLE_PRECISION,
                           MPI_DOUBLE_PRECISION);
}

#undef TUTTI_NAMED

} // namespace

void predefine_types() {
  predefine_c_types();
  predefine_fortran_types();
}

} // namespace tutti::detail::mpi
