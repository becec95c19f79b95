#pragma once

#include "apps/cli/script/scenario/toml_value.hpp"

namespace tutti::cli::script {

/// Reads one `[[step]]` of a scenario whose job is known. Throws a `scenario_error`.
step read_step(const toml_value& table, const scenario& of);

std::vector<std::string> read_command(const toml_value& given);

/// A table `env`. One that is `for_ranks` may not have the variables that the run gives each rank.
std::map<std::string, std::string> read_variables(const toml_value& table, bool for_ranks);

} // namespace tutti::cli::script
