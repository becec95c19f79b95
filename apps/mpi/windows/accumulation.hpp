#pragma once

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
  accumulation(MPI_Op op, const type_object& target_type);

  /// Fails unless `local_type` is made of elements like the target's.
  void check_elements(const type_object& local_type) const;

  MPI_Count element_size() const { return leaf_.size; }

  /// `before` may be null. The request is empty if the access is complete already.
  request<void> start(const target_buffer& at, const buffer& operands, const buffer* before) const;

private:
  std::optional<element_update> atomic_form() const;
  void apply_under_lock(const target_buffer& at, const buffer& operands,
                        const buffer* before) const;
  void combine(byte_span held, std::span<const std::byte> operands) const;

  MPI_Op op_;
  const type_object& leaf_;
};

} // namespace tutti::detail::mpi
