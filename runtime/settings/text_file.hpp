#pragma once

// Reading the small files that people write: settings, secrets, lists of hosts and scenarios.

#include "runtime/settings/setting_text.hpp"

namespace tutti::detail {

struct size_limit {
  std::size_t bytes = 1 << 20;
  /// The error for a larger file.
  const char* message = "the file is larger than 1MiB";
};

/// All the bytes of a file, unchanged.
parsed<std::string> read_bytes(const std::string& path, size_limit limit = {});

/// The text of a file, with LF for each CRLF or CR. A file with a byte-order mark is converted to
/// UTF-8. Any other keeps its bytes, so its parser can name the line of one that it cannot take.
parsed<std::string> read_text(const std::string& path, size_limit limit = {});

/// The line of `text` with that number, counted from 1, up to any `#`.
std::string_view line_at(std::string_view text, std::size_t number);

} // namespace tutti::detail
