#pragma once

#include "apps/cli/script/scenario/scenario.hpp"

namespace tutti::cli::script {

/// The scenario in a file, or "FILE:LINE: cause".
tl::expected<scenario, std::string> read_scenario(const std::string& path);

} // namespace tutti::cli::script
