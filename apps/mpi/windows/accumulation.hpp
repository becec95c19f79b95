#pragma once

#include "apps/mpi/datatypes/reduction_ops.hpp"
#include "apps/mpi/windows/target_buffer.hpp"

namespace tutti::detail::mpi {

/// A predefined operation on the elements of one predefined type in a window.
///
/// Tutti changes most types atomically. Those that it has no kernels for, and the pairs with gaps,
/// are read, combined here and written back under a lock of the target's. That holds for all
/// operations on such a type, so they are atomic against each other.
class accumulation {
public:
  /// Fails unless `op` is defined for the one predefined type that `target_type` is made of.
  accumulation(MPI_Op op, const type_object& target_type) : op_(op), leaf_(leaf_of(target_type)) {
    if (op != MPI_REPLACE && op != MPI_NO_OP && built_in_for(op, leaf_) == nullptr)
      fail(MPI_ERR_OP, "an accumulate takes a predefined operation that is defined for {}",
           leaf_.name.c_str());
  }

  /// Fails unless `local_type` is made of elements like the target's.
  void check_elements(const type_object& local_type) const {
    if (leaf_of(local_type).size != leaf_.size)
      fail(MPI_ERR_TYPE, "the target's elements are {}, and this rank's {}", leaf_.name.c_str(),
           local_type.leaf->name.c_str());
  }

  MPI_Count element_size() const { return leaf_.size; }

  /// Nothing if the elements change under the lock.
  std::optional<element_update> atomic_form() const {
    // Probing `MPI_SUM` and `MPI_MINLOC` finds every type that has a reducer which is not built in.
    for (MPI_Op probe : {MPI_SUM, MPI_MINLOC})
      if (const auto* how = built_in_for(probe, leaf_); how != nullptr && !element_update::of(*how))
        return {};
    if (!leaf_.is_run(2))
      return {};
    const auto size = static_cast<std::size_t>(leaf_.size);
    return op_ == MPI_REPLACE ? element_update{replace, size}
           : op_ == MPI_NO_OP ? element_update{no_op, size}
                              : element_update::of(*built_in_for(op_, leaf_));
  }

  /// `before` may be null. The request is empty if the access is complete already.
  request<void> start(const target_buffer& at, const buffer& operands, const buffer* before) const {
    if (const auto how = atomic_form()) {
      return operands.visit([&](const auto& given) {
        if (before == nullptr)
          return at.view().accumulate(at.where(), given, *how);
        return before->visit([&](const auto& old) {
          return at.view().fetch_and_accumulate(at.where(), given, old, *how);
        });
      });
    }
    const std::scoped_lock one_thread{at.owner().accumulate_mutex};
    const ticket_lock lock = at.accumulate_lock();
    lock.acquire(ticket_lock::role::writer);
    try {
      apply_under_lock(at, operands, before);
    } catch (...) {
      lock.release(ticket_lock::role::writer);
      throw;
    }
    lock.release(ticket_lock::role::writer);
    return {};
  }

private:
  static const type_object& leaf_of(const type_object& type) {
    if (type.leaf == nullptr)
      fail(MPI_ERR_TYPE, "an accumulate takes datatypes that are made of one predefined type");
    return *type.leaf;
  }

  void apply_under_lock(const target_buffer& at, const buffer& operands,
                        const buffer* before) const {
    const auto given = operands.packed();
    std::vector<std::byte> held(before != nullptr ? before->size() : given.size());
    must(at.view().get(at.where(), held).wait());
    if (before != nullptr)
      before->unpack_from(held);
    if (op_ == MPI_NO_OP)
      return;
    if (op_ != MPI_REPLACE)
      combine(held, given);
    must(at.view().put_synchronous(at.where(), op_ == MPI_REPLACE ? given : held).wait());
  }

  // A reducer takes its elements with their gaps, so the packed data is unpacked first.
  void combine(byte_span held, std::span<const std::byte> operands) const {
    const MPI_Count count = std::ssize(held) / leaf_.size;
    const auto capacity = static_cast<std::size_t>(count * leaf_.extent());
    std::vector<std::byte> left(capacity);
    std::vector<std::byte> right(capacity);
    const buffer outcome = buffer_of(left.data(), count, leaf_);
    outcome.unpack_from(held);
    buffer_of(right.data(), count, leaf_).unpack_from(operands);
    (*built_in_for(op_, leaf_))(left.data(), left.data(), right.data(), capacity);
    outcome.pack_into(held);
  }

  MPI_Op op_;
  const type_object& leaf_;
};

} // namespace tutti::detail::mpi
