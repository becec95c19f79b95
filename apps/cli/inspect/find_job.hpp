#pragma once

#include "apps/cli/inspect/job_query.hpp"

namespace tutti::cli {

/// The job that the user means: that of process `pid` or of its descendants, if it is not 0; else
/// the one at `addresses` or at the setting `address`; else the user's only one on this host.
result<job_access> find_job(int pid, const std::vector<std::string>& addresses);

} // namespace tutti::cli
