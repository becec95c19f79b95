#pragma once

#include "apps/cli/script/field.hpp"

namespace tutti::cli::script {

/// Reads one `[[step]]` of a scenario whose job is known. Throws a `mistake`.
step read_step(const field& table, const scenario& of);

} // namespace tutti::cli::script
