#pragma once

#include <string>
#include <vector>

namespace tutti::detail {

/// Writes ascending numbers as ranges, such as "1, 4-7".
inline std::string as_ranges(const std::vector<int>& numbers) {
  std::string text;
  for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1)
      ++last;
    text.append(first == 0 ? "" : ", ").append(std::to_string(numbers[first]));
    if (last != first)
      text.append("-").append(std::to_string(numbers[last]));
  }
  return text;
}

} // namespace tutti::detail
