#pragma once

#include "apps/cli/script/enclosure.hpp"

namespace tutti::cli::script {

/// Makes the hosts, starts the ranks, takes the steps and judges the end. It is for the process
/// that an `enclosure` gives it, and leaves the ranks to that.
outcome direct(const scenario& plan, surroundings here, bool verbose);

} // namespace tutti::cli::script
