#pragma once

// The representation "external32", which is big-endian, has no gaps, and has sizes of its own.

#include "apps/mpi/datatypes/buffer.hpp"

namespace tutti::detail::mpi {

MPI_Count external32_size(const type_object& type);

// These convert `count` elements in the program's memory, for which `external` has the size.
void to_external32(const void* from, MPI_Count count, const type_object& type, byte_span external);
void from_external32(void* into, MPI_Count count, const type_object& type, byte_span external);

} // namespace tutti::detail::mpi
