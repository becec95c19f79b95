#pragma once

#include "actors/core/warnings.hpp"

#include <string_view>

namespace tutti::detail {

/// Writes a line to standard error, within one limit for the whole process. It raises no signal and
/// does not wait for a reader: a line for which a pipe or a terminal has no room is dropped.
void log_to_standard_error(warning_kind kind, const std::string& line);

/// One `write` that raises no SIGPIPE or SIGXFSZ, since signals belong to the host program. Returns
/// the `errno`, or 0.
int write_without_signals(int fd, std::string_view bytes);

} // namespace tutti::detail
