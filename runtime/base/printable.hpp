#pragma once

#include <string>
#include <string_view>

// Names of hosts, interfaces and files may hold any byte, and end up in records and on terminals.

namespace tutti::detail {

/// `text` on one line, with each control character written as an escape such as `\n` or `\x1b`.
/// Text that is printable already stays as it is.
std::string printable(std::string_view text);

/// `printable` for input that a message quotes. Long input is cut short.
std::string excerpt(std::string_view text);

/// A string of JSON, with its quotes, in ASCII. What is not UTF-8 becomes U+FFFD.
std::string json_string(std::string_view text);

} // namespace tutti::detail
