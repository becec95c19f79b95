#pragma once

#include <string>
#include <string_view>

// Names of hosts, interfaces and files may hold any byte, and end up in records and on terminals.

namespace tutti::detail {

/// `text` on one line, with each control character written as an escape such as `\n` or `\x1b`.
/// Text that is printable already stays as it is.
std::string printable(std::string_view text);

/// The same for input that a message quotes. It is cut short if it is long.
std::string excerpt(std::string_view text);

} // namespace tutti::detail
