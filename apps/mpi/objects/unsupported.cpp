#include "apps/mpi/core/errors.hpp"

// Last, as in the files that implement calls.
#include "unsupported.entries"
