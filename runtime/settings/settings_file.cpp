#include "runtime/base/failure.hpp"
#include "runtime/base/printable.hpp"
#include "runtime/settings/settings_table.hpp"
#include "runtime/settings/text_file.hpp"
#include "runtime/settings/toml_file.hpp"

#include <fmt/core.h>

#include <array>
#include <map>

namespace tutti::detail {

namespace {

bool may_hold_secret(std::string_view line) {
  constexpr std::array<std::string_view, 1> name{"secret"};
  return lower_case(line).find(name.front()) != line.npos ||
         closest(trimmed(line.substr(0, line.find_first_of("=:"))), name);
}

/// Advice for the commonest slip, `slab_size = 2MiB`, if a syntax error `at` may be that.
std::string quoting_hint(std::string_view line, toml::source_position at) {
  const auto equals = line.find('=');
  if (equals == line.npos || at.column <= equals + 1 || line.find_first_of("\"'[") != line.npos)
    return "";
  const auto value = trimmed(line.substr(equals + 1));
  if (value == "true" || value == "false" || value.find_first_not_of("-0123456789") == value.npos)
    return "";
  return fmt::format("; did you mean \"{}\", in quotes?", excerpt(value));
}

/// A TOML value as a variable would spell it.
parsed<std::string> spelt(const toml::node& value, bool list) {
  if (const auto* text = value.as_string())
    return text->get();
  if (const auto* number = value.as_integer())
    return std::to_string(number->get());
  if (const auto* flag = value.as_boolean())
    return flag->get() ? "true" : "false";
  if (!list)
    return tl::unexpected<std::string>{
        "expected an integer, true, false or a string, such as \"1.5s\""};
  const auto* items = value.as_array();
  if (!items || !(items->empty() || items->is_homogeneous(toml::node_type::string)))
    return tl::unexpected<std::string>{"expected an array of strings"};
  std::string joined;
  for (const auto& item : *items)
    joined += (joined.empty() ? "" : ",") + item.as_string()->get();
  return joined;
}

parsed<void> apply_key(std::string_view key, const toml::node& value, config& values) {
  if (value.is_table() || value.is_array_of_tables())
    return tl::unexpected{
        fmt::format("'{}' is a table, but settings are top-level keys", excerpt(key))};
  const auto entry = find_setting(key);
  if (!entry)
    return tl::unexpected{entry.error()};
  const auto& spelling = (*entry)->value;
  const auto text = spelt(value, spelling.list);
  const auto applied = text ? spelling.parse(*text, values) : tl::unexpected{text.error()};
  if (!applied)
    return tl::unexpected{fmt::format("{}: {}", key, applied.error())};
  return {};
}

} // namespace

result<std::string> given_secret(const config& values) {
  if (values.secret_file.empty())
    return values.secret;
  const auto reading = fmt::format("read {} (secret_file)", values.secret_file);
  if (!values.secret.empty())
    return failure(errc::invalid_setting, reading, "the setting secret is set too; keep one");
  auto secret = read_bytes(values.secret_file).and_then(parse_secret);
  if (!secret || secret->empty())
    return failure(errc::invalid_setting, reading, secret ? "the file is empty" : secret.error());
  return std::move(*secret);
}

result<void> apply_settings_file(const std::string& path, config& values) {
  const auto fail_at = [&](std::size_t line, const std::string& cause) {
    return failure(errc::invalid_setting, fmt::format("read {}:{}", path, line), cause);
  };
  const auto text = read_text(path);
  if (!text)
    return failure(errc::invalid_setting, "read " + path, text.error());
  toml::table table;
  try {
    table = parse_toml(*text);
  } catch (const toml::parse_error& wrong) {
    const auto at = wrong.source().begin;
    const auto line = line_at(*text, at.line);
    // Both the parser's words and the hint may quote the line.
    if (may_hold_secret(line))
      return fail_at(at.line, "this line is not TOML; write it as name = \"value\", once");
    return fail_at(at.line, std::string{wrong.description()} + quoting_hint(line, at));
  }
  // A table is sorted by key, but the mistake to report is the first in the file.
  std::multimap<std::size_t, std::string_view> keys;
  for (const auto& [key, value] : table)
    keys.emplace(key.source().begin.line, key.str());
  for (const auto& [line, key] : keys)
    if (const auto applied = apply_key(key, *table.get(key), values); !applied)
      return fail_at(line, applied.error());
  return {};
}

} // namespace tutti::detail
