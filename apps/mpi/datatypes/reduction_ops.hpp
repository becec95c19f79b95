#pragma once

// Finds the reducer of Tutti's that does an `MPI_Op` on a datatype.

#include "apps/mpi/datatypes/buffer.hpp"

namespace tutti::detail::mpi {

/// How an operation reduces elements of a datatype. Where the call has `count` elements, the
/// reducer takes `count * scale` of `type`.
struct reduction {
  reducer<void> how;
  MPI_Datatype type;
  MPI_Count scale = 1;

  buffer buffer_at(const void* at, MPI_Count count) const {
    return buffer_of(at, times(count, scale), type);
  }
};

/// Fails unless `op` is defined for `type`.
reduction reduction_of(MPI_Op op, MPI_Datatype type);

inline bool is_predefined_op(MPI_Op op) {
  return number_of(op) - number_of(MPI_OP_NULL) - 1 < std::tuple_size_v<reducer_table> - 1;
}

/// The reducer of a predefined operation for a predefined type. Null if there is none.
inline const reducer<void>* built_in_for(MPI_Op op, const type_object& type) {
  if (!is_predefined_op(op) || !type.reducers) [[unlikely]]
    return nullptr;
  const auto& how = (*type.reducers)[number_of(op) - number_of(MPI_OP_NULL)];
  return how ? &*how : nullptr;
}

} // namespace tutti::detail::mpi
