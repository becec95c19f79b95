#pragma once

// Reads the steps that inject faults into the network. Each function throws a `scenario_error`.

#include "apps/cli/script/scenario/toml_value.hpp"

namespace tutti::cli::script {

step read_partition(const toml_value& action, const scenario& of);
step read_flap(const toml_value& action, const scenario& of);
step read_reset(const toml_value& action, const scenario& of);
step read_drop(const toml_value& action, const scenario& of);
step read_delay(const toml_value& action, const scenario& of);

} // namespace tutti::cli::script
