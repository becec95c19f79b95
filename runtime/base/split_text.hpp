#pragma once

#include <string_view>
#include <vector>

namespace tutti::detail {

/// The parts of `text` between the separators, empty ones included. There is always at least one.
inline std::vector<std::string_view> split_text(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t start = 0; start <= text.size(); start += parts.back().size() + 1)
    parts.push_back(text.substr(start, text.find(separator, start) - start));
  return parts;
}

} // namespace tutti::detail
