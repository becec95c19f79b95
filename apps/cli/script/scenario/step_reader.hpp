#pragma once

#include "apps/cli/script/scenario/toml_value.hpp"

namespace tutti::cli::script {

/// Reads one `[[step]]` of a scenario whose job is known. Throws a `scenario_error`.
step read_step(const toml_value& table, const scenario& of);

// These read the actions that inject faults into the network. fault_reader.cpp has them.
step read_partition(const toml_value& action, const scenario& of);
step read_flap(const toml_value& action, const scenario& of);
step read_reset(const toml_value& action, const scenario& of);
step read_drop(const toml_value& action, const scenario& of);
step read_delay(const toml_value& action, const scenario& of);

} // namespace tutti::cli::script
