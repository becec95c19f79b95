#pragma once

#include "job.hpp"

namespace tutti::cli {

/// Runs `what` to its end, and returns the status to exit with. It forks and takes over the
/// process's signals, so the caller has one thread and exits afterwards.
int launch(const job& what);

} // namespace tutti::cli
