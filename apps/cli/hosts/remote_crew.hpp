#pragma once

#include "apps/cli/crew.hpp"
#include "apps/cli/line_forwarder.hpp"

#include <memory>

namespace tutti::cli {

/// Ranks on the hosts of `what`, each under an agent that a remote shell has started. What those
/// shells complain of goes to `errors`.
std::unique_ptr<crew> make_remote_crew(const job& what, const spawner& starter,
                                       line_forwarder& errors);

} // namespace tutti::cli
