#pragma once

#include "apps/cli/ranks/job.hpp"

namespace tutti::cli {

/// `tutti run`: starts the ranks, serves them until no process of the job is left, and returns the
/// status to exit with. It forks and takes over the process's signals, so the caller must have only
/// one thread, and exit afterwards.
int launch(job what);

} // namespace tutti::cli
