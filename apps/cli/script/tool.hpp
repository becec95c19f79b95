#pragma once

#include "apps/cli/spawner.hpp"

namespace tutti::cli::script {

/// Runs one of the system's network tools to its end, with our rights over the network and `input`
/// to read. If it fails, throws an `obstacle` with what it said, or with the `package` to install.
void run_tool(const spawner& with, spawner::recipe what, std::string_view package,
              const std::string& input);

} // namespace tutti::cli::script
