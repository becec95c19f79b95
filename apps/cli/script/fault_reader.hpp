#pragma once

// The steps that strike the network.

#include "apps/cli/script/field.hpp"

namespace tutti::cli::script {

step read_partition(const field& action, const scenario& of);
step read_flap(const field& action, const scenario& of);
step read_reset(const field& action, const scenario& of);
step read_drop(const field& action, const scenario& of);
step read_delay(const field& action, const scenario& of);

} // namespace tutti::cli::script
