#pragma once

// The table of error classes and codes, with their texts. Any thread may use it.

#include "apps/mpi/base/errors.hpp"

namespace tutti::detail::mpi {

/// Describes a failure of `call`, and keeps the text for `MPI_Error_string`.
std::string record_error(const char* call, const mpi_error& what);

/// The highest code in use.
int last_error_code();

} // namespace tutti::detail::mpi
