#pragma once

#include "runtime/settings/config.hpp"
#include "runtime/settings/setting_text.hpp"

#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace tutti::detail {

/// All that is known about one setting. Its default is that of its field in `config`.
struct setting {
  /// How a field is read and written.
  struct spelling {
    std::function<parsed<void>(std::string_view, config&)> parse;
    std::function<std::string(const config&)> print;
    bool list = false; ///< Whether a file may give it as an array.
  };

  std::string_view name;
  spelling value;
  std::string_view help;
};

std::span<const setting> settings_table();

/// The setting called `name`. The error suggests a name.
parsed<const setting*> find_setting(std::string_view name);

/// A secret without the white space around it, unless it is too short. The error never shows it.
parsed<std::string> parse_secret(std::string_view text);

/// Applies the TOML file at `path`. After an error, `values` may hold some of it.
result<void> apply_settings_file(const std::string& path, config& values);

/// The NAME of "@NAME".
parsed<std::string> parse_plugin_name(std::string_view text);

// Rules for collectives have commas between them, and colons between their fields. "none" stands
// for no rule.

/// Each is `collective:algorithm[:least size[:least ranks]]`.
parsed<std::vector<algorithm_rule>> parse_algorithm_rules(std::string_view text);
std::string print_algorithm_rules(const std::vector<algorithm_rule>& rules);

/// Each is `provider:off`, `provider:off:collective` or `provider:least_ranks:count`.
parsed<provider_rules> parse_provider_rules(std::string_view text);
std::string print_provider_rules(const provider_rules& rules);

} // namespace tutti::detail
