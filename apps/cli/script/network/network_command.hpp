#pragma once

#include "apps/cli/process/process_spawner.hpp"

namespace tutti::cli::script {

/// Runs `ip` or `nft` to its end, with our CAP_NET_ADMIN and with `input` to read. If it fails,
/// throws a `setup_error` with its output, or with the `package` to install.
void run_network_command(const process_spawner& with, spawn_options what, std::string_view package,
                         const std::string& input);

} // namespace tutti::cli::script
