#pragma once

#include "apps/cli/inspect/job_query.hpp"

// What `tutti top` and `tutti dump` print.

namespace tutti::cli {

/// A line for each rank, with the rates since `before`, and then the busiest actors and messages.
std::string top_table(const job_view& now, const job_view& before);

/// Each rank's pending operations, and then who is to blame. A rank counts as stalled if it has got
/// no further since `before`.
std::string dump_text(const job_view& now, const job_view& before);

} // namespace tutti::cli
