#include "runtime/base/failure.hpp"
#include "runtime/settings/launcher_variables.hpp"
#include "runtime/settings/settings_table.hpp"

#include <tutti/settings.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <tuple>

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

result<void> apply_tutti_variables(config& values) {
  for (char** next = environ; next && *next; ++next) {
    const std::string_view entry = *next;
    const auto equals = entry.find('=');
    const auto variable = entry.substr(0, equals);
    if (equals == entry.npos || !variable.starts_with(prefix) || variable == file_variable)
      continue;
    const auto value = entry.substr(equals + 1);
    if (detail::is_service_variable(variable, value))
      continue;
    if (const auto applied = apply_variable(variable, value, values); !applied)
      return failure(errc::invalid_setting, fmt::format("read {}", variable), applied.error());
  }
  return {};
}

/// Takes address, rank and size from those of torchrun's variables that are set.
result<void> apply_torch_variables(config& values) {
  const auto value_of = [](const char* name) {
    return std::string{detail::environment_value(name)};
  };
  const auto host = value_of("MASTER_ADDR");
  const auto port = value_of("MASTER_PORT");
  const bool bare_v6 = host.find(':') != host.npos && !host.starts_with('[');
  const auto address = (bare_v6 ? '[' + host + ']' : host) + ':' + port;
  for (const auto& [variables, name, text] :
       {std::tuple{"MASTER_ADDR and MASTER_PORT", "address", address == ":" ? "" : address},
        std::tuple{"RANK", "rank", value_of("RANK")},
        std::tuple{"WORLD_SIZE", "size", value_of("WORLD_SIZE")}}) {
    if (text.empty())
      continue;
    if (const auto applied = detail::find_setting(name).value()->value.parse(text, values);
        !applied)
      return failure(errc::invalid_setting, fmt::format("read {}", variables), applied.error());
  }
  return {};
}

/// Torch's variables are read at the moment that `torch_variables` is turned on, and override
/// earlier values.
result<void> apply_torch_variables_if_new(const config& before, config& now) {
  return now.torch_variables && !before.torch_variables ? apply_torch_variables(now)
                                                        : result<void>{};
}

void copy_launcher_variables(config& values) {
  const auto copy = [&](const char* name) {
    if (const auto value = detail::environment_value(name); !value.empty())
      values.launcher_variables.emplace_back(name, value);
  };
  std::ranges::for_each(detail::protocol_variables, copy);
  std::ranges::for_each(detail::launcher_hints, copy, &detail::launcher_hint::variable);
}

} // namespace

// For a service S these are S_SERVICE_HOST, S_SERVICE_PORT and S_SERVICE_PORT_NAME, and in the
// style of Docker's links S_PORT=tcp://HOST:PORT and S_PORT_80_TCP with its _PROTO, _PORT and
// _ADDR.
bool detail::is_service_variable(std::string_view name, std::string_view value) {
  if (name.ends_with("_SERVICE_HOST") || name.ends_with("_SERVICE_PORT") ||
      name.find("_SERVICE_PORT_") != name.npos)
    return true;
  const auto drop_end = [](std::string_view& text, std::array<std::string_view, 3> ends) {
    const auto found = std::ranges::find_if(ends, [&](auto end) { return text.ends_with(end); });
    text.remove_suffix(found != ends.end() ? found->size() : 0);
    return found != ends.end();
  };
  // Only a URL counts, since TUTTI_PORT=7000 is a typo for TUTTI_PORTS.
  if (auto scheme = value.substr(0, value.find(':') + 3);
      name.ends_with("_PORT") && drop_end(scheme, {"tcp://", "udp://", "sctp://"}))
    return true;
  drop_end(name, {"_PROTO", "_PORT", "_ADDR"});
  return drop_end(name, {"_TCP", "_UDP", "_SCTP"}) &&
         name.substr(0, name.find_last_not_of("0123456789") + 1).ends_with("_PORT_");
}

settings::settings() : values_(std::make_shared<config>()) {}

result<settings> settings::from_environment() {
  auto values = std::make_shared<config>();
  if (const char* path = std::getenv(file_variable); path && *path) {
    if (const auto applied = detail::apply_settings_file(path, *values); !applied)
      return failure(errc::invalid_setting,
                     fmt::format("{} (named by {})", applied.error().operation(), file_variable),
                     applied.error().cause());
  }
  auto applied = apply_tutti_variables(*values);
  // A TUTTI_ variable may turn on torch's variables, but must still override them.
  if (applied && values->torch_variables)
    applied =
        apply_torch_variables(*values).and_then([&] { return apply_tutti_variables(*values); });
  if (!applied)
    return tl::unexpected{applied.error()};
  copy_launcher_variables(*values);
  settings made;
  made.values_ = std::move(values);
  return made;
}

result<void> settings::load(const std::string& path) {
  auto values = std::make_shared<config>(*values_);
  auto applied = detail::apply_settings_file(path, *values).and_then([&] {
    return apply_torch_variables_if_new(*values_, *values);
  });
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
  if (auto followed = apply_torch_variables_if_new(*values_, *values); !followed)
    return followed;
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
