#include "runtime/base/printable.hpp"

#include <fmt/core.h>

#include <unicode/unistr.h>

namespace tutti::detail {

namespace {

constexpr std::size_t longest_excerpt = 80;

bool continues_a_character(char each) {
  return (static_cast<unsigned char>(each) & 0xc0) == 0x80;
}

/// Terminals obey U+0080 to U+009F as they obey ESC.
bool starts_with_c1_control(std::string_view text) {
  return text.size() >= 2 && text[0] == '\xc2' &&
         (static_cast<unsigned char>(text[1]) & 0xe0) == 0x80;
}

} // namespace

std::string printable(std::string_view text) {
  std::string shown;
  for (; !text.empty(); text.remove_prefix(1)) {
    const auto each = static_cast<unsigned char>(text.front());
    if (starts_with_c1_control(text)) {
      text.remove_prefix(1);
      shown += fmt::format("\\u{:04x}", static_cast<unsigned char>(text.front()));
    } else if (each == '\n') {
      shown += "\\n";
    } else if (each < ' ' || each == 0x7f) {
      shown += fmt::format("\\x{:02x}", each);
    } else {
      shown += text.front();
    }
  }
  return shown;
}

std::string excerpt(std::string_view text) {
  if (text.size() <= longest_excerpt)
    return printable(text);
  std::size_t kept = longest_excerpt;
  while (kept > 0 && continues_a_character(text[kept]))
    --kept;
  return printable(text.substr(0, kept)) + "...";
}

std::string json_string(std::string_view text) {
  const auto units = icu::UnicodeString::fromUTF8({text.data(), static_cast<int>(text.size())});
  std::string made{'"'};
  for (int i = 0; i < units.length(); ++i) {
    if (const int each = units[i]; each < ' ' || each > '~' || each == '"' || each == '\\')
      made += fmt::format("\\u{:04x}", each);
    else
      made += static_cast<char>(each);
  }
  return made + '"';
}

} // namespace tutti::detail
