#pragma once

#include <toml++/toml.h>

#include <string_view>

namespace tutti::detail {

/// `toml::parse` for any input. The library follows nesting by recursion, so this also throws
/// `toml::parse_error` for keys and values that are nested too deep for the stack.
toml::table parse_toml(std::string_view text);

} // namespace tutti::detail
