#pragma once

#include "apps/cli/script/sandbox.hpp"

namespace tutti::cli::script {

/// Makes the hosts, starts the ranks, takes the steps and checks the expectations. It runs inside a
/// `sandbox`, which kills the ranks afterwards.
outcome run_scenario(const scenario& plan, sandbox_context here, bool verbose);

} // namespace tutti::cli::script
