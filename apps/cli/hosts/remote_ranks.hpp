#pragma once

#include "apps/cli/process/line_forwarder.hpp"
#include "apps/cli/ranks/rank_processes.hpp"

#include <memory>

namespace tutti::cli {

/// Ranks on the hosts of `what`, each under an agent that a remote shell has started. The standard
/// error of those shells goes to `errors`.
std::unique_ptr<rank_processes> make_remote_ranks(const job& what, const rank_spawner& spawner,
                                                  line_forwarder& errors);

} // namespace tutti::cli
