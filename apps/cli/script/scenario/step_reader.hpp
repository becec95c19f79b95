#pragma once

#include "apps/cli/script/scenario/toml_value.hpp"

namespace tutti::cli::script {

/// Reads one `[[step]]` of a scenario whose job is known. Throws a `scenario_error`.
step read_step(const toml_value& table, const scenario& of);

} // namespace tutti::cli::script
