// The calls that commit, free and query datatypes.

#include "apps/mpi/datatypes/datatype.hpp"

namespace tutti::detail::mpi {

namespace {

/// For the calls that know no large counts.
void check_small_contents(MPI_Datatype type) {
  if (!type_of(type).contents.large_counts.empty())
    fail(MPI_ERR_TYPE,
         "the datatype was made with large counts, and needs the _c form of the call");
}

template <class T>
void store_all(const std::vector<T>& values, MPI_Count capacity, T* into) {
  if (capacity < std::ssize(values))
    fail(MPI_ERR_ARG, "an array has room for {} values of {}", capacity, values.size());
  std::ranges::copy(values, array_of(into, std::ssize(values)).begin());
}

namespace calls {

void type_commit(MPI_Datatype* handle) {
  if (type_object& type = type_of(pointee(handle)); !type.committed)
    type.committed = true;
}

void type_free(MPI_Datatype* handle) {
  type_object& type = type_of(pointee(handle));
  if (type.is_predefined())
    fail(MPI_ERR_TYPE, "a predefined datatype cannot be freed");
  if (type.handles == 1)
    type.delete_attributes();
  --type.handles;
  take_handle<type_object>(handle, MPI_DATATYPE_NULL);
}

void type_size(MPI_Datatype type, auto* size) {
  store_count(size, type_of(type).size);
}

void type_get_extent(MPI_Datatype type, auto* low, auto* extent) {
  store_count(low, type_of(type).limits.low);
  store_count(extent, type_of(type).extent());
}

void type_get_true_extent(MPI_Datatype type, auto* low, auto* extent) {
  store_count(low, type_of(type).data.low);
  store_count(extent, type_of(type).data.width());
}

void type_get_envelope_c(MPI_Datatype type, auto* integers, auto* addresses, auto* large_counts,
                         auto* types, int* combiner) {
  const auto& constructor_args = type_of(type).contents;
  store_count(integers, std::ssize(constructor_args.integers));
  store_count(addresses, std::ssize(constructor_args.addresses));
  store_count(large_counts, std::ssize(constructor_args.large_counts));
  store_count(types, std::ssize(constructor_args.types));
  pointee(combiner) = constructor_args.combiner;
}

void type_get_envelope(MPI_Datatype type, int* integers, int* addresses, int* types,
                       int* combiner) {
  check_small_contents(type);
  int none = 0;
  type_get_envelope_c(type, integers, addresses, &none, types, combiner);
}

void type_get_contents_c(MPI_Datatype type, MPI_Count max_integers, MPI_Count max_addresses,
                         MPI_Count max_large_counts, MPI_Count max_types, int* integers,
                         MPI_Aint* addresses, MPI_Count* large_counts, MPI_Datatype* types) {
  const auto& constructor_args = type_of(type).contents;
  if (constructor_args.combiner == MPI_COMBINER_NAMED)
    fail(MPI_ERR_TYPE, "a predefined datatype has no contents");
  store_all(constructor_args.integers, max_integers, integers);
  store_all(constructor_args.addresses, max_addresses, addresses);
  store_all(constructor_args.large_counts, max_large_counts, large_counts);
  store_all(std::vector<MPI_Datatype>(constructor_args.types.size()), max_types, types);
  for (const auto& each : constructor_args.types) {
    ++each->handles;
    return_handle(types++, each);
  }
}

void type_get_contents(MPI_Datatype type, int max_integers, int max_addresses, int max_types,
                       int* integers, MPI_Aint* addresses, MPI_Datatype* types) {
  check_small_contents(type);
  type_get_contents_c(type, max_integers, max_addresses, 0, max_types, integers, addresses, nullptr,
                      types);
}

void type_get_value_index(MPI_Datatype value, MPI_Datatype index, MPI_Datatype* into) {
  pointee(into) = MPI_DATATYPE_NULL;
  for (MPI_Datatype pair : {MPI_SHORT_INT, MPI_2INT, MPI_LONG_INT, MPI_FLOAT_INT, MPI_DOUBLE_INT,
                            MPI_LONG_DOUBLE_INT, MPI_2INTEGER, MPI_2REAL, MPI_2DOUBLE_PRECISION}) {
    const auto& parts = type_of(pair).signature;
    if (parts[0].type == &type_of(value) && parts[1].type == &type_of(index))
      *into = pair;
  }
}

void type_match_size(int kind, int size, MPI_Datatype* into) {
  const std::array<std::vector<MPI_Datatype>, 3> sized{
      {{MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8, MPI_INTEGER16},
       {MPI_REAL2, MPI_REAL4, MPI_REAL8, MPI_REAL16},
       {MPI_COMPLEX4, MPI_COMPLEX8, MPI_COMPLEX16, MPI_COMPLEX32}}};
  if (kind >= MPI_TYPECLASS_INTEGER && kind <= MPI_TYPECLASS_COMPLEX)
    for (MPI_Datatype each : sized[kind - MPI_TYPECLASS_INTEGER])
      if (type_of(each).size == size)
        return void(pointee(into) = each);
  fail(MPI_ERR_ARG, "the class {} has no type of {} bytes", kind, size);
}

void get_address(const void* location, MPI_Aint* address) {
  pointee(address) = static_cast<MPI_Aint>(number_of(location));
}

MPI_Aint aint_add(MPI_Aint base, MPI_Aint displacement) {
  return static_cast<MPI_Aint>(static_cast<std::uintptr_t>(base) + displacement);
}

MPI_Aint aint_diff(MPI_Aint a, MPI_Aint b) {
  return static_cast<MPI_Aint>(static_cast<std::uintptr_t>(a) - b);
}

} // namespace calls

} // namespace

layout type_object::laid_at(MPI_Count count, MPI_Count offset) const {
  auto all = layout::strided(count, extent(), shape);
  const MPI_Count start = plus(offset, data.low);
  return start == 0 ? all : layout::structure({{start, all}});
}

const type_object& committed_type(MPI_Datatype handle, MPI_Count count) {
  if (count < 0)
    fail(MPI_ERR_COUNT, "the count is {}", count);
  const type_object& type = type_of(count == 0 && handle == MPI_DATATYPE_NULL ? MPI_BYTE : handle);
  if (!type.committed && count != 0)
    fail(MPI_ERR_TYPE, "the datatype has not been committed");
  return type;
}

} // namespace tutti::detail::mpi

#include "datatype.entries"
