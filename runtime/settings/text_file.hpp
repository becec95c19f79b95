#pragma once

#include "runtime/settings/setting_text.hpp"

// For the small files that people write.

namespace tutti::detail {

/// All of a file of up to 1 MiB.
parsed<std::string> read_text(const std::string& path);

/// A line, counted from 1, up to any `#`.
std::string_view line_at(std::string_view text, std::size_t number);

} // namespace tutti::detail
