#include "apps/mpi/datatypes/reduction_ops.hpp"

#include "apps/mpi/base/entry_point.hpp"
#include "apps/mpi/base/process_state.hpp"

#include <climits>

namespace tutti::detail::mpi {

namespace {

/// One of these is set.
struct user_pointer {
  MPI_User_function* small = nullptr;
  MPI_User_function_c* large = nullptr;
};

/// A user's operation. The predefined ones are only numbers.
struct op_object final : object {
  static constexpr object_kind own_kind = object_kind::op;
  using handle_type = MPI_Op;

  explicit op_object(int commutes)
      : object(own_kind), order(commutes != 0 ? commutative : in_rank_order) {}

  user_pointer function;
  operand_order order;
  /// Of its last use, unless several threads may call MPI. It keeps its datatype alive.
  std::optional<reduction> latest;
};

/// Adapts a user's function to Tutti, whose reducers get their elements packed and at any
/// alignment.
struct user_function {
  /// Sets `inout` to `in` combined with `inout`. Both are buffers of the type.
  void call(const void* in, void* inout, MPI_Count count) const {
    const MPI_Count most = op.small != nullptr ? INT_MAX : count;
    for (MPI_Count done = 0; done < count; done += most) {
      MPI_Datatype handle = handle_of(*type);
      MPI_Count length = std::min(most, count - done);
      auto small_length = static_cast<int>(length);
      const MPI_Count offset = done * type->extent();
      if (op.small != nullptr)
        op.small(displaced(in, offset), displaced(inout, offset), &small_length, &handle);
      else
        op.large(displaced(in, offset), displaced(inout, offset), &length, &handle);
    }
  }

  void operator()(std::byte* to, const std::byte* left, const std::byte* right,
                  std::size_t bytes) const {
    if (bytes == 0)
      return;
    const auto count = static_cast<MPI_Count>(bytes) / type->size;
    const void* const in = displaced(left, -type->data.low);
    void* const inout = displaced(to, -type->data.low);
    const bool aligned = (number_of(in) | number_of(inout)) % type->alignment == 0;
    // The function may copy whole elements, with the gaps that they have at their ends.
    if (!type->is_run(2) || !aligned || to == left)
      return call_on_copies({to, bytes}, left, right, count);
    if (to != right)
      std::memcpy(to, right, bytes);
    call(in, inout, count);
  }

  void call_on_copies(byte_span to, const std::byte* left, const std::byte* right,
                      MPI_Count count) const {
    constexpr MPI_Count grain = __STDCPP_DEFAULT_NEW_ALIGNMENT__;
    const bounds each{std::min(type->limits.low, type->limits.high),
                      std::max(type->limits.low, type->limits.high)};
    const bounds all = each.joined(type->data).repeated(count, type->extent());
    const MPI_Count low = all.low & -grain;
    const auto capacity = static_cast<std::size_t>((all.high - low + grain) & -grain);
    const auto memory = std::make_unique_for_overwrite<std::byte[]>(2 * capacity);
    void* const in = displaced(memory.get(), -low);
    void* const inout = displaced(memory.get() + capacity, -low);
    const buffer outcome = buffer_of(inout, count, *type);
    buffer_of(in, count, *type).unpack_from({left, to.size()});
    outcome.unpack_from({right, to.size()});
    call(in, inout, count);
    outcome.pack_into(to);
  }

  user_pointer op;
  ref<const type_object> type;
  /// Says whether the calling thread may run the function. Null if all may. `make_reducer` looks
  /// for this member by its name.
  bool (*tutti_thread_filter)();
};

bool is_program_thread() {
  return has_called_mpi;
}

[[gnu::noinline]] reduction user_reduction(MPI_Op handle, const type_object& type) {
  op_object& op = object_of<op_object>(handle);
  const auto bind = [&](bool (*thread_filter)()) -> reduction {
    return {make_reducer(type.size, user_function{op.function, &type, thread_filter}, op.order),
            handle_of(type)};
  };
  if (is_multithreaded())
    return bind(nullptr);
  // Below `MPI_THREAD_MULTIPLE`, a program expects its function to run on its own thread, inside an
  // MPI call.
  if (!op.latest || op.latest->type != handle_of(type))
    op.latest = bind(is_program_thread);
  return *op.latest;
}

namespace calls {

void op_create(MPI_User_function* function, int commutes, MPI_Op* into) {
  auto made = make<op_object>(commutes);
  made->function.small = &pointee(function);
  return_handle(into, made);
}

void op_create_c(MPI_User_function_c* function, int commutes, MPI_Op* into) {
  auto made = make<op_object>(commutes);
  made->function.large = &pointee(function);
  return_handle(into, made);
}

void op_commutative(MPI_Op op, int* flag) {
  pointee(flag) = is_predefined_op(op) ? op != MPI_REPLACE && op != MPI_NO_OP
                                       : object_of<op_object>(op).order == commutative;
}

void op_free(MPI_Op* op) {
  take_handle<op_object>(op, MPI_OP_NULL);
}

void reduce_local(const void* in, void* inout, MPI_Count count, MPI_Datatype type, MPI_Op op) {
  const reduction plan = reduction_of(op, type);
  const buffer left = plan.buffer_at(in, count);
  const buffer right = plan.buffer_at(inout, count);
  if (left.size() == 0)
    return;
  if (in == inout)
    fail(MPI_ERR_BUFFER, "the two buffers are the same");
  if (!is_predefined_op(op))
    return user_function{object_of<op_object>(op).function, &type_of(type)}.call(in, inout, count);
  if (!left.shape)
    return plan.how(right.bytes.data(), left.bytes.data(), right.bytes.data(), left.size());
  auto outcome = right.packed();
  plan.how(outcome.data(), left.packed().data(), outcome.data(), outcome.size());
  right.unpack_from(outcome);
}

} // namespace calls

} // namespace

reduction reduction_of(MPI_Op op, MPI_Datatype handle) {
  const type_object& type = type_of(handle);
  if (!is_predefined_op(op)) [[unlikely]]
    return user_reduction(op, type);
  const type_object* const leaf = type.size == 0 ? &type_of(MPI_INT) : type.leaf;
  if (const auto* how = leaf != nullptr ? built_in_for(op, *leaf) : nullptr) {
    if (leaf->is_run(2))
      return {*how, handle};
    // The reducer of a pair, such as `MPI_DOUBLE_INT`, takes it with its padding.
    if (leaf == &type ||
        (type.contents.combiner == MPI_COMBINER_DUP && type.contents.types[0] == leaf))
      return {*how, MPI_BYTE, leaf->extent()};
  }
  fail(MPI_ERR_OP, "the operation is not defined for {}",
       type.is_predefined() ? type.name.c_str() : "this datatype");
}

} // namespace tutti::detail::mpi

#include "reduction_ops.entries"
