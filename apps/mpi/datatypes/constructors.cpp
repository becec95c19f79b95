// The constructors of derived datatypes. Each compiles its datatype to a `layout` at once.

#include "apps/mpi/datatypes/datatype.hpp"

#include <tutti/pack.hpp>

#include <algorithm>
#include <cfloat>
#include <map>
#include <numeric>

namespace tutti::detail::mpi {

namespace {

using type_ref = ref<type_object>;

/// Puts a type together from blocks of others.
class type_builder {
public:
  /// `count` elements from `offset` on, each `stride` bytes after the one before.
  type_builder& add(const type_object& old, MPI_Count count, MPI_Count offset, MPI_Count stride) {
    if (count < 0)
      fail(MPI_ERR_COUNT, "a count or a block's length is {}", count);
    if (count == 0)
      return *this;
    if (old.resized || old.size != 0)
      widen(old.resized ? given_limits_ : natural_limits_,
            old.limits.repeated(count, stride).moved(offset));
    if (old.size == 0)
      return *this;
    widen(data_, old.data.repeated(count, stride).moved(offset));
    type_object& made = *made_;
    made.leaf = made.size == 0 || made.leaf == old.leaf ? old.leaf : nullptr;
    made.size = plus(made.size, times(count, old.size));
    made.basic_count += count * old.basic_count;
    made.alignment = std::max(made.alignment, old.alignment);
    const bool again = !made.signature.empty() && made.signature.back().type == &old;
    if (again)
      made.signature.back().count += count;
    else
      made.signature.push_back({count, &old});
    // Blocks that are alike share their layout.
    const bool alike = again && last_block_ == std::pair{count, stride};
    if (!alike)
      ++shapes_;
    fields_.push_back({plus(offset, old.data.low),
                       alike ? fields_.back().shape : layout::strided(count, stride, old.shape)});
    last_block_ = {count, stride};
    return *this;
  }

  type_builder& add(const type_object& old, MPI_Count count, MPI_Count offset = 0) {
    return add(old, count, offset, old.extent());
  }

  type_builder& resize(MPI_Count low, MPI_Count extent) {
    given_limits_ = {low, plus(low, extent)};
    return *this;
  }

  /// Rounds the extent up as a compiler does that of a structure.
  type_builder& pad() {
    if (natural_limits_ && !given_limits_)
      if (const auto over = natural_limits_->width() % made_->alignment; over > 0)
        natural_limits_->high = plus(natural_limits_->high, made_->alignment - over);
    return *this;
  }

  type_ref finish() {
    type_object& made = *made_;
    made.resized = given_limits_.has_value();
    made.limits = given_limits_.value_or(natural_limits_.value_or(bounds{}));
    made.data = data_.value_or(bounds{});
    for (const bounds each : {made.limits, made.data})
      plus(each.high, times(each.low, -1));
    std::vector<std::ptrdiff_t> offsets;
    for (auto& field : fields_)
      offsets.push_back(field.offset -= made.data.low);
    if (offsets.size() == 1 && offsets[0] == 0)
      made.shape = fields_[0].shape;
    else
      made.shape =
          shapes_ == 1 ? layout::indexed(offsets, fields_[0].shape) : layout::structure(fields_);
    made.one_run = is_one_run(made.shape);
    return made_;
  }

private:
  static void widen(std::optional<bounds>& all, bounds more) {
    all = all ? all->joined(more) : more;
  }

  type_ref made_ = make<type_object>();
  /// Bounds that the program gave win over those that follow from where the data is.
  std::optional<bounds> given_limits_;
  std::optional<bounds> natural_limits_;
  std::optional<bounds> data_;
  std::vector<layout::field> fields_;
  std::pair<MPI_Count, MPI_Count> last_block_;
  std::size_t shapes_ = 0;
};

/// Records a constructor's arguments, in their order, for `MPI_Type_get_contents`.
class argument_recorder {
public:
  /// The type of `count` tells whether the call is the large-count form.
  argument_recorder(int combiner, auto count) : large_(sizeof(count) > sizeof(int)) {
    arguments_.combiner = combiner;
  }

  argument_recorder& integers(std::span<const int> values) {
    return append(arguments_.integers, values);
  }
  argument_recorder& integer(int value) { return integers({&value, 1}); }

  argument_recorder& counts(auto values) {
    return large_ ? append(arguments_.large_counts, values) : append(arguments_.integers, values);
  }
  argument_recorder& count(MPI_Count value) { return counts(std::array{value}); }

  argument_recorder& addresses(auto values) {
    return large_ ? append(arguments_.large_counts, values) : append(arguments_.addresses, values);
  }
  argument_recorder& address(MPI_Count value) { return addresses(std::array{value}); }

  argument_recorder& type(MPI_Datatype handle) {
    arguments_.types.emplace_back(&type_of(handle));
    return *this;
  }

  void return_type(MPI_Datatype* into, const type_ref& made) {
    made->contents = std::move(arguments_);
    return_handle(into, made);
  }

private:
  template <class T>
  argument_recorder& append(std::vector<T>& to, const auto& values) {
    for (const auto value : values)
      to.push_back(static_cast<T>(value));
    return *this;
  }

  type_object::constructor_args arguments_;
  bool large_;
};

type_ref strided_type(MPI_Count count, MPI_Count length, MPI_Count stride, MPI_Datatype old) {
  const auto block = type_builder{}.add(type_of(old), length).finish();
  return type_builder{}.add(*block, count, 0, stride).finish();
}

/// Block i has `length_of(i)` elements, and starts `displacements[i]` times `unit` bytes on.
type_ref indexed_type(auto displacements, MPI_Count unit, auto length_of, MPI_Datatype old) {
  const type_object& element = type_of(old);
  type_builder made;
  for (std::size_t i = 0; i < displacements.size(); ++i)
    made.add(element, length_of(i), times(displacements[i], unit));
  return made.finish();
}

/// The axes of an array, from the one whose elements are adjacent.
std::vector<int> axes_inside_out(int count, int order) {
  if (count <= 0)
    fail(MPI_ERR_DIMS, "the number of dimensions is {}", count);
  if (order != MPI_ORDER_C && order != MPI_ORDER_FORTRAN)
    fail(MPI_ERR_ARG, "{} is no order", order);
  std::vector<int> axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  if (order == MPI_ORDER_C)
    std::ranges::reverse(axes);
  return axes;
}

/// The length of the blocks that `MPI_Type_create_darray` distributes along an axis.
MPI_Count distributed_block_length(int distribution, int darg, MPI_Count size, int processes) {
  const bool by_default = darg == MPI_DISTRIBUTE_DFLT_DARG;
  const MPI_Count least = (size - 1) / processes + 1;
  if (distribution == MPI_DISTRIBUTE_NONE && processes == 1)
    return size;
  if (distribution == MPI_DISTRIBUTE_BLOCK && (by_default || darg >= least))
    return by_default ? least : darg;
  if (distribution == MPI_DISTRIBUTE_CYCLIC && darg > 0)
    return by_default ? 1 : darg;
  fail(MPI_ERR_ARG, "{} elements cannot be dealt to {} processes in that way", size, processes);
}

/// Of `size` elements, the blocks of `length` that go to process `rank` of `processes`.
type_ref distributed_type(const type_object& element, MPI_Count size, MPI_Count length, int rank,
                          int processes) {
  const MPI_Count first = times(rank, length);
  const MPI_Count period = times(processes, length);
  const MPI_Count whole = size - first < length ? 0 : (size - first - length) / period + 1;
  const MPI_Count last = plus(first, times(whole, period));
  const MPI_Count extent = element.extent();
  const auto block = type_builder{}.add(element, length).finish();
  return type_builder{}
      .add(*block, whole, times(first, extent), times(period, extent))
      .add(element, std::max<MPI_Count>(size - last, 0), times(last, extent))
      .resize(0, times(size, extent))
      .finish();
}

/// A kind of Fortran's numbers: how many decimal digits it holds, and how large an exponent.
struct number_kind {
  MPI_Datatype type;
  int precision;
  int range;
};

/// Yields the first of `kinds` that is large enough. Such a type is predefined, but decodes to the
/// `arguments` that it was asked for with, which end in the range.
void return_f90_type(int combiner, std::initializer_list<number_kind> kinds,
                     std::vector<int> arguments, MPI_Datatype* into) {
  const int range = arguments.back();
  const int precision = arguments.size() == 2 ? arguments.front() : MPI_UNDEFINED;
  const auto* const fit = std::ranges::find_if(kinds, [&](const number_kind& each) {
    return precision <= each.precision && range <= each.range;
  });
  if (fit == kinds.end() || (precision == MPI_UNDEFINED && range == MPI_UNDEFINED))
    fail(MPI_ERR_ARG, "no type has the precision {} and the range {}", precision, range);
  const type_object& like = type_of(fit->type);
  const std::scoped_lock lock{global_mutex};
  auto& made = never_destroyed<std::map<std::tuple<int, int, int>, type_ref>>()[{combiner,
                                                                                 precision, range}];
  if (!made) {
    made = type_builder{}.add(like, 1).finish();
    made->shared = sharing::nobody;
    made->committed = true;
    made->reducers = std::make_unique<reducer_table>(*like.reducers);
    made->bits = like.bits;
    made->contents = {combiner, std::move(arguments)};
  }
  return_handle(into, made);
}

namespace calls {

void type_create_f90_integer(int range, MPI_Datatype* into) {
  return_f90_type(MPI_COMBINER_F90_INTEGER,
                  {{MPI_INTEGER1, 0, 2},
                   {MPI_INTEGER2, 0, 4},
                   {MPI_INTEGER4, 0, 9},
                   {MPI_INTEGER8, 0, 18},
                   {MPI_INTEGER16, 0, 38}},
                  {range}, into);
}

void type_create_f90_real(int precision, int range, MPI_Datatype* into) {
  return_f90_type(MPI_COMBINER_F90_REAL,
                  {{MPI_REAL4, 6, 37},
                   {MPI_REAL8, 15, 307},
                   {MPI_LONG_DOUBLE, LDBL_DIG, -LDBL_MIN_10_EXP},
                   {MPI_REAL16, 33, 4931}},
                  {precision, range}, into);
}

void type_create_f90_complex(int precision, int range, MPI_Datatype* into) {
  return_f90_type(MPI_COMBINER_F90_COMPLEX,
                  {{MPI_COMPLEX8, 6, 37},
                   {MPI_COMPLEX16, 15, 307},
                   {MPI_C_LONG_DOUBLE_COMPLEX, LDBL_DIG, -LDBL_MIN_10_EXP},
                   {MPI_COMPLEX32, 33, 4931}},
                  {precision, range}, into);
}

void type_dup(MPI_Datatype old, MPI_Datatype* into) {
  const type_object& original = type_of(old);
  const auto made = type_builder{}.add(original, 1).finish();
  made->committed = original.committed;
  original.copy_attributes_to(*made);
  argument_recorder{MPI_COMBINER_DUP, 0}.type(old).return_type(into, made);
}

void type_contiguous(auto count, MPI_Datatype old, MPI_Datatype* into) {
  const auto made = type_builder{}.add(type_of(old), count).finish();
  argument_recorder{MPI_COMBINER_CONTIGUOUS, count}.count(count).type(old).return_type(into, made);
}

template <class Count>
void type_vector(Count count, Count length, Count stride, MPI_Datatype old, MPI_Datatype* into) {
  const auto made = strided_type(count, length, times(stride, type_of(old).extent()), old);
  argument_recorder arguments{MPI_COMBINER_VECTOR, count};
  arguments.count(count).count(length).count(stride).type(old).return_type(into, made);
}

template <class Count>
void type_create_hvector(Count count, Count length, MPI_Count stride, MPI_Datatype old,
                         MPI_Datatype* into) {
  const auto made = strided_type(count, length, stride, old);
  argument_recorder arguments{MPI_COMBINER_HVECTOR, count};
  arguments.count(count).count(length).address(stride).type(old).return_type(into, made);
}

template <class Count>
void type_indexed(Count count, const Count* lengths, const Count* displacements, MPI_Datatype old,
                  MPI_Datatype* into) {
  const auto starts = array_of(displacements, count);
  const auto length_of = [&](std::size_t i) { return lengths[i]; };
  argument_recorder arguments{MPI_COMBINER_INDEXED, count};
  arguments.count(count).counts(array_of(lengths, count)).counts(starts).type(old);
  arguments.return_type(into, indexed_type(starts, type_of(old).extent(), length_of, old));
}

template <class Count>
void type_create_hindexed(Count count, const Count* lengths, const auto* displacements,
                          MPI_Datatype old, MPI_Datatype* into) {
  const auto starts = array_of(displacements, count);
  const auto length_of = [&](std::size_t i) { return lengths[i]; };
  argument_recorder arguments{MPI_COMBINER_HINDEXED, count};
  arguments.count(count).counts(array_of(lengths, count)).addresses(starts).type(old);
  arguments.return_type(into, indexed_type(starts, 1, length_of, old));
}

template <class Count>
void type_create_indexed_block(Count count, Count length, const Count* displacements,
                               MPI_Datatype old, MPI_Datatype* into) {
  const auto starts = array_of(displacements, count);
  const auto length_of = [&](std::size_t) { return length; };
  argument_recorder arguments{MPI_COMBINER_INDEXED_BLOCK, count};
  arguments.count(count).count(length).counts(starts).type(old);
  arguments.return_type(into, indexed_type(starts, type_of(old).extent(), length_of, old));
}

template <class Count>
void type_create_hindexed_block(Count count, Count length, const auto* displacements,
                                MPI_Datatype old, MPI_Datatype* into) {
  const auto starts = array_of(displacements, count);
  const auto length_of = [&](std::size_t) { return length; };
  argument_recorder arguments{MPI_COMBINER_HINDEXED_BLOCK, count};
  arguments.count(count).count(length).addresses(starts).type(old);
  arguments.return_type(into, indexed_type(starts, 1, length_of, old));
}

template <class Count>
void type_create_struct(Count count, const Count* lengths, const auto* displacements,
                        const MPI_Datatype* types, MPI_Datatype* into) {
  argument_recorder arguments{MPI_COMBINER_STRUCT, count};
  arguments.count(count).counts(array_of(lengths, count)).addresses(array_of(displacements, count));
  type_builder made;
  for (std::size_t i = 0; MPI_Datatype old : array_of(types, count)) {
    arguments.type(old);
    made.add(type_of(old), lengths[i], displacements[i]);
    ++i;
  }
  arguments.return_type(into, made.pad().finish());
}

template <class Count>
void type_create_subarray(int axes, const Count* sizes, const Count* lengths, const Count* starts,
                          int order, MPI_Datatype old, MPI_Datatype* into) {
  const auto inside_out = axes_inside_out(axes, order);
  argument_recorder arguments{MPI_COMBINER_SUBARRAY, Count{}};
  arguments.integer(axes).counts(array_of(sizes, axes)).counts(array_of(lengths, axes));
  arguments.counts(array_of(starts, axes)).integer(order).type(old);
  type_ref made = &type_of(old);
  for (const int axis : inside_out) {
    if (lengths[axis] < 0 || starts[axis] < 0 || plus(starts[axis], lengths[axis]) > sizes[axis])
      fail(MPI_ERR_ARG, "{} elements from {} on are not within a dimension of {}", lengths[axis],
           starts[axis], sizes[axis]);
    made = type_builder{}
               .add(*made, lengths[axis], times(starts[axis], made->extent()))
               .resize(0, times(sizes[axis], made->extent()))
               .finish();
  }
  arguments.return_type(into, made);
}

template <class Count>
void type_create_darray(int size, int rank, int axes, const Count* sizes, const int* distributions,
                        const int* dargs, const int* processes, int order, MPI_Datatype old,
                        MPI_Datatype* into) {
  const auto inside_out = axes_inside_out(axes, order);
  argument_recorder arguments{MPI_COMBINER_DARRAY, Count{}};
  arguments.integer(size).integer(rank).integer(axes).counts(array_of(sizes, axes));
  arguments.integers(array_of(distributions, axes)).integers(array_of(dargs, axes));
  arguments.integers(array_of(processes, axes)).integer(order).type(old);
  // The processes are in the order of C, whichever order the array has.
  std::vector<int> coordinates(axes);
  MPI_Count all = 1;
  for (int axis = axes; axis-- > 0; all = times(all, processes[axis])) {
    if (processes[axis] <= 0 || sizes[axis] <= 0)
      fail(MPI_ERR_ARG, "dimension {} has no process or no element", axis);
    coordinates[axis] = static_cast<int>(rank / all % processes[axis]);
  }
  if (all != size || rank < 0 || rank >= size)
    fail(MPI_ERR_ARG, "rank {} of {} is not in a grid of {} processes", rank, size, all);
  type_ref made = &type_of(old);
  for (const int axis : inside_out) {
    const auto length =
        distributed_block_length(distributions[axis], dargs[axis], sizes[axis], processes[axis]);
    made = distributed_type(*made, sizes[axis], length, coordinates[axis], processes[axis]);
  }
  arguments.return_type(into, made);
}

/// `Count` tells whether the call is the large-count form.
template <class Count>
void resize_type(MPI_Datatype old, MPI_Count low, MPI_Count extent, MPI_Datatype* into) {
  const auto made = type_builder{}.add(type_of(old), 1).resize(low, extent).finish();
  argument_recorder arguments{MPI_COMBINER_RESIZED, Count{}};
  arguments.address(low).address(extent).type(old).return_type(into, made);
}

constexpr auto type_create_resized = resize_type<int>;
constexpr auto type_create_resized_c = resize_type<MPI_Count>;

} // namespace calls

} // namespace

} // namespace tutti::detail::mpi

#include "constructors.entries"
