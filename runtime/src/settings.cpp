#include "failure.hpp"
#include "settings_table.hpp"

#include <tutti/settings.hpp>

#include <fmt/format.h>

#include <cstdlib>

#include <unistd.h>

namespace tutti {

using detail::config;
using detail::failure;

namespace {

constexpr std::string_view prefix = "TUTTI_";
constexpr const char* file_variable = "TUTTI_CONFIG";

std::string variable_of(std::string_view name) {
  std::string variable{prefix};
  for (const char letter : name)
    variable += letter >= 'a' && letter <= 'z' ? static_cast<char>(letter - 'a' + 'A') : letter;
  return variable;
}

detail::parsed<void> apply_variable(std::string_view variable, std::string_view value,
                                    config& values) {
  std::vector<std::string_view> names{"config"};
  for (const auto& entry : detail::settings_table()) {
    if (variable_of(entry.name) == variable)
      return entry.value.parse(value, values);
    names.push_back(entry.name);
  }
  if (const auto meant = detail::closest(variable.substr(prefix.size()), names))
    return tl::unexpected{fmt::format("unknown variable; did you mean {}?", variable_of(*meant))};
  std::string known;
  for (const auto name : names)
    known += (known.empty() ? "" : ", ") + variable_of(name);
  return tl::unexpected{"unknown variable; the variables are " + known};
}

} // namespace

settings::settings() : values_(std::make_shared<config>()) {}

result<settings> settings::from_environment() {
  auto values = std::make_shared<config>();
  if (const char* path = std::getenv(file_variable); path && *path) {
    if (const auto applied = detail::apply_settings_file(path, *values); !applied)
      return failure(errc::invalid_setting,
                     fmt::format("{} (named by {})", applied.error().operation(), file_variable),
                     applied.error().cause());
  }
  for (char** next = environ; next && *next; ++next) {
    const std::string_view entry = *next;
    const auto equals = entry.find('=');
    const auto variable = entry.substr(0, equals);
    if (equals == entry.npos || !variable.starts_with(prefix) || variable == file_variable)
      continue;
    if (const auto applied = apply_variable(variable, entry.substr(equals + 1), *values); !applied)
      return failure(errc::invalid_setting, fmt::format("read {}", variable), applied.error());
  }
  settings made;
  made.values_ = std::move(values);
  return made;
}

result<void> settings::load(const std::string& path) {
  auto values = std::make_shared<config>(*values_);
  auto applied = detail::apply_settings_file(path, *values);
  if (applied)
    values_ = std::move(values);
  return applied;
}

result<void> settings::set(std::string_view name, std::string_view value) {
  auto values = std::make_shared<config>(*values_);
  const auto entry = detail::find_setting(name);
  const auto applied =
      entry ? (*entry)->value.parse(value, *values) : tl::unexpected{entry.error()};
  if (!applied)
    return failure(errc::invalid_setting, fmt::format("set {}", name), applied.error());
  values_ = std::move(values);
  return {};
}

result<std::string> settings::get(std::string_view name) const {
  const auto entry = detail::find_setting(name);
  if (!entry)
    return failure(errc::invalid_setting, fmt::format("get {}", name), entry.error());
  return (*entry)->value.print(*values_);
}

std::vector<detail::setting_report> detail::report_settings(const settings& source) {
  std::vector<setting_report> lines;
  for (const auto& entry : settings_table())
    lines.push_back({std::string{entry.name}, variable_of(entry.name),
                     entry.value.print(config::of(source)), entry.value.print(config{}),
                     std::string{entry.help}});
  return lines;
}

} // namespace tutti
