#include "runtime/settings/toml_file.hpp"

#include <algorithm>

namespace tutti::detail {

namespace {

/// The most dots in a key, and the most brackets that may be open.
constexpr int deepest_nesting = 16;

/// The length of the string that `text` starts with, quotes included.
std::size_t string_length(std::string_view text) {
  const char quote = text.front();
  const std::string triple(3, quote);
  const std::string_view end{triple.data(), text.starts_with(triple) ? 3U : 1U};
  std::size_t at = end.size();
  while (at < text.size() && !text.substr(at).starts_with(end))
    at += quote == '"' && text[at] == '\\' ? 2 : 1;
  // A string of several lines may end with quotes of its own.
  return std::min(end.size() == 1 ? at + 1 : text.find_first_not_of(quote, at), text.size());
}

/// Where the nesting gets too deep, or `npos`. This needs to be right only as far as `text` is
/// TOML, since the parser stops at the first mistake.
std::size_t find_deep_nesting(std::string_view text) {
  int dots = 0;
  int brackets = 0;
  for (std::size_t at = 0; at < text.size();) {
    const char each = text[at];
    if (each == '.')
      ++dots;
    else if (each == '[' || each == '{')
      ++brackets;
    else if (each == ']' || each == '}')
      --brackets;
    else if (each == '=' || each == ',' || each == '\n')
      dots = 0;
    if (std::max(dots, brackets) > deepest_nesting)
      return at;
    if (each == '#')
      at = text.find('\n', at);
    else
      at += each == '"' || each == '\'' ? string_length(text.substr(at)) : 1;
  }
  return std::string_view::npos;
}

} // namespace

toml::table parse_toml(std::string_view text) {
  if (const auto at = find_deep_nesting(text); at != std::string_view::npos) {
    const auto line = 1 + std::ranges::count(text.substr(0, at), '\n');
    throw toml::parse_error{"keys or values are nested more than 16 deep",
                            toml::source_position{static_cast<toml::source_index>(line), 1}};
  }
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& wrong) {
    if (!wrong.description().ends_with(R"(saw '\u0000')"))
      throw;
    throw toml::parse_error{
        "the file is UTF-16 without a byte-order mark, or binary; save it as UTF-8",
        wrong.source()};
  }
}

} // namespace tutti::detail
