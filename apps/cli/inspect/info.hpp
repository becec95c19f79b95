#pragma once

namespace tutti::cli {

/// Prints what a node would find and use here, and returns the status to exit with.
int print_info();

} // namespace tutti::cli
