#include "apps/mpi/files/representation.hpp"

#include "apps/mpi/datatypes/external32.hpp"

#include <list>

namespace tutti::detail::mpi {

namespace {

struct representations : std::list<representation> {
  representations()
      : list{{"native"},
             {"internal"},
             {"external32", external32_size, from_external32, to_external32}} {}

  const representation* find(std::string_view name) const {
    const auto found = std::ranges::find(*this, name, &representation::name);
    return found != end() ? &*found : nullptr;
  }
};

/// Reads a constructor's arguments back, in their order, whichever form of the call had them.
class argument_reader {
public:
  explicit argument_reader(const type_object::constructor_args& given)
      : integers_(given.integers), addresses_(given.addresses), large_(given.large_counts),
        is_large_(!large_.empty()) {}

  std::vector<int> integers(MPI_Count count) { return take<int>(integers_, count); }
  std::vector<MPI_Count> counts(MPI_Count count) {
    return is_large_ ? take<MPI_Count>(large_, count) : take<MPI_Count>(integers_, count);
  }
  std::vector<MPI_Count> addresses(MPI_Count count) {
    return is_large_ ? take<MPI_Count>(large_, count) : take<MPI_Count>(addresses_, count);
  }

private:
  template <class T>
  static std::vector<T> take(auto& from, MPI_Count count) {
    const auto taken = std::exchange(from, from.subspan(count)).first(count);
    return {taken.begin(), taken.end()};
  }

  std::span<const int> integers_;
  std::span<const MPI_Aint> addresses_;
  std::span<const MPI_Count> large_;
  bool is_large_;
};

int repeat_blocks(int combiner, argument_reader& given, const MPI_Datatype* old,
                  MPI_Datatype* made) {
  const MPI_Count count = given.counts(1)[0];
  const bool strided = combiner == MPI_COMBINER_VECTOR || combiner == MPI_COMBINER_HVECTOR;
  const bool alike =
      strided || combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK;
  const bool in_elements = combiner == MPI_COMBINER_VECTOR || combiner == MPI_COMBINER_INDEXED ||
                           combiner == MPI_COMBINER_INDEXED_BLOCK;
  auto lengths = given.counts(alike ? 1 : count);
  const auto places =
      in_elements ? given.counts(strided ? 1 : count) : given.addresses(strided ? 1 : count);
  if (strided)
    return (in_elements ? PMPI_Type_vector_c : PMPI_Type_create_hvector_c)(count, lengths[0],
                                                                           places[0], *old, made);
  if (alike)
    lengths.resize(count, MPI_Count{lengths[0]});
  if (combiner == MPI_COMBINER_STRUCT)
    return PMPI_Type_create_struct_c(count, lengths.data(), places.data(), old, made);
  return (in_elements ? PMPI_Type_indexed_c : PMPI_Type_create_hindexed_c)(
      count, lengths.data(), places.data(), *old, made);
}

/// Calls a type's constructor again, with the types `old` in place of those that it had.
int repeat_constructor(const type_object::constructor_args& arguments, const MPI_Datatype* old,
                       MPI_Datatype* made) {
  argument_reader given{arguments};
  switch (arguments.combiner) {
  case MPI_COMBINER_DUP:
    return PMPI_Type_contiguous(1, *old, made);
  case MPI_COMBINER_CONTIGUOUS:
    return PMPI_Type_contiguous_c(given.counts(1)[0], *old, made);
  case MPI_COMBINER_RESIZED: {
    const auto limits = given.addresses(2);
    return PMPI_Type_create_resized_c(*old, limits[0], limits[1], made);
  }
  case MPI_COMBINER_SUBARRAY: {
    const int axes = given.integers(1)[0];
    const std::array lists{given.counts(axes), given.counts(axes), given.counts(axes)};
    return PMPI_Type_create_subarray_c(axes, lists[0].data(), lists[1].data(), lists[2].data(),
                                       given.integers(1)[0], *old, made);
  }
  case MPI_COMBINER_DARRAY: {
    const auto head = given.integers(3);
    const int axes = head[2];
    const auto sizes = given.counts(axes);
    const std::array lists{given.integers(axes), given.integers(axes), given.integers(axes)};
    return PMPI_Type_create_darray_c(head[0], head[1], axes, sizes.data(), lists[0].data(),
                                     lists[1].data(), lists[2].data(), given.integers(1)[0], *old,
                                     made);
  }
  default:
    return repeat_blocks(arguments.combiner, given, old, made);
  }
}

template <class Count>
using conversion_function = int(void*, MPI_Datatype, Count, void*, MPI_Offset, void*);

/// Without a `function`, the bytes are copied.
template <class Count>
representation::conversion conversion_by(conversion_function<Count>* function, bool stores,
                                         void* state) {
  return [=](void* memory, MPI_Count count, const type_object& type, byte_span stored) {
    const MPI_Count items = count * type.basic_count;
    if (function == nullptr) {
      const buffer data = buffer_of(memory, count, type);
      if (data.size() != stored.size())
        fail(MPI_ERR_CONVERSION, "the representation has other sizes, and no conversion");
      stores ? data.pack_into(stored) : data.unpack_from(stored);
    } else if (!std::in_range<Count>(items)) {
      fail(MPI_ERR_VALUE_TOO_LARGE, "{} items need MPI_Register_datarep_c", items);
    } else if (function(memory, handle_of(type), static_cast<Count>(items), stored.data(), 0,
                        state) != MPI_SUCCESS) {
      fail(MPI_ERR_CONVERSION, "the representation's conversion function has failed");
    }
  };
}

namespace calls {

template <class Count>
void register_datarep(const char* name, conversion_function<Count>* load,
                      conversion_function<Count>* store, MPI_Datarep_extent_function* extent_of,
                      void* state) {
  const std::string_view text = &pointee(name);
  if (text.empty() || text.size() >= MPI_MAX_DATAREP_STRING)
    fail(MPI_ERR_ARG, "a representation's name has 1 to {} characters", MPI_MAX_DATAREP_STRING - 1);
  const auto basic_size = [function = &pointee(extent_of), state](const type_object& basic) {
    MPI_Aint extent = 0;
    if (function(handle_of(basic), &extent, state) != MPI_SUCCESS || extent <= 0)
      fail(MPI_ERR_CONVERSION, "the representation has no extent for {}", basic.name);
    return extent;
  };
  const std::scoped_lock lock{global_mutex};
  if (never_destroyed<representations>().find(text) != nullptr)
    fail(MPI_ERR_DUP_DATAREP, "the representation '{}' exists already", text);
  never_destroyed<representations>().push_back(
      {name, basic_size, conversion_by(load, false, state), conversion_by(store, true, state)});
}

constexpr auto register_datarep_c = register_datarep<MPI_Count>;

} // namespace calls

} // namespace

const representation& representation::named(const char* name) {
  const std::scoped_lock lock{global_mutex};
  const auto* found = never_destroyed<representations>().find(&pointee(name));
  if (found == nullptr)
    fail(MPI_ERR_UNSUPPORTED_DATAREP, "the representation '{}' is unknown", name);
  return *found;
}

MPI_Count representation::size_of(const type_object& type) const {
  if (is_native() || type.size == 0)
    return type.size;
  MPI_Count size = type.signature.empty() ? basic_size(type) : 0;
  for (const auto& [count, part] : type.signature)
    size = plus(size, times(count, size_of(*part)));
  return size;
}

ref<type_object> representation::in_file(type_object& type) const {
  if (is_native())
    return &type;
  std::vector<ref<type_object>> parts;
  std::vector<MPI_Datatype> handles;
  for (const auto& each : type.contents.types)
    handles.push_back(handle_of(*parts.emplace_back(in_file(*each))));
  MPI_Datatype made = MPI_DATATYPE_NULL;
  if (const int code = parts.empty() ? PMPI_Type_contiguous_c(size_of(type), MPI_BYTE, &made)
                                     : repeat_constructor(type.contents, handles.data(), &made))
    fail(code, "the datatype has no form in the representation '{}'", name);
  return take_handle<type_object>(&made, MPI_DATATYPE_NULL);
}

} // namespace tutti::detail::mpi

#include "representation.entries"
