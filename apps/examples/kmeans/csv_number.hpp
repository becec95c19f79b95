#pragma once

// From a field of a CSV file to a number.

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>

namespace kmeans::csv {

/// The value of `text` if its decimal mark is `mark`. The other mark, a space or an apostrophe
/// may set off thousands.
inline std::optional<double> to_number(std::string_view text, char mark) {
  const auto take = [&text](std::string_view prefix) {
    const bool found = text.starts_with(prefix);
    text.remove_prefix(found ? prefix.size() : 0);
    return found;
  };
  const auto digits = [&text] {
    return std::min(text.find_first_not_of("0123456789"), text.size());
  };
  const auto take_separator = [&] {
    return take(mark == '.' ? "," : ".") || take(" ") || take("'") || take("\u2019") ||
           take("\u00a0") || take("\u202f");
  };

  std::string plain = take("-") || take("\u2212") ? "-" : "";
  if (plain.empty())
    take("+");
  const bool may_group = digits() >= 1 && digits() <= 3 && text.front() != '0';
  for (;;) {
    plain += text.substr(0, digits());
    text.remove_prefix(digits());
    if (!take_separator())
      break;
    if (!may_group || digits() != 3)
      return std::nullopt;
  }
  if (take({&mark, 1}))
    plain += '.';
  plain += text;

  double value = 0;
  const auto [stop, failure] = std::from_chars(plain.data(), plain.data() + plain.size(), value);
  if (failure != std::errc{} || stop != plain.data() + plain.size() || !std::isfinite(value))
    return std::nullopt;
  return value;
}

inline bool is_number(std::string_view text) {
  return to_number(text, '.') || to_number(text, ',');
}

} // namespace kmeans::csv
