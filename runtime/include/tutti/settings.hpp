#pragma once

#include <tutti/error.hpp>

#include <memory>
#include <string>
#include <string_view>

namespace tutti {

namespace detail {
struct config;
} // namespace detail

/// A node's settings, by name. `tutti info` lists them.
class settings {
public:
  /// The defaults, which describe a job of one.
  settings();

  /// The defaults, overridden by the file that `TUTTI_CONFIG` names, overridden by the other
  /// `TUTTI_*` variables.
  static result<settings> from_environment();

  /// Applies a TOML file. After an error nothing has changed.
  [[nodiscard]] result<void> load(const std::string& path);

  /// Sets one value, spelt as in a variable: `set("slab_size", "2MiB")`.
  [[nodiscard]] result<void> set(std::string_view name, std::string_view value);

  /// One value, in a form that `set` accepts. Only the secret stays hidden.
  result<std::string> get(std::string_view name) const;

private:
  friend struct detail::config;
  std::shared_ptr<const detail::config> values_;
};

} // namespace tutti
