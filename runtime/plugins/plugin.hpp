#pragma once

#include <tutti/error.hpp>
#include <tutti/plugin.hpp>

#include <string_view>

// A plug-in keeps a library out of the processes that do not use it. It needs no symbol of its
// host, which is often a program that exports none. `tutti_plugin` in cmake/plugin.cmake builds
// one.

namespace tutti::detail {

struct config;

/// The file of the plug-in `name`, from the first of the folders in docs/guide/plugins.md that has
/// one.
result<std::string> find_plugin(std::string_view name, const config& values);

result<const void*> load_plugin_file(const std::string& path, std::string_view kind, int revision);

/// Loads the plug-in `name` for the rest of the process's life, under a `library_guard`. Any thread
/// may call this, any number of times.
template <class Table>
result<const Table*> load_plugin(std::string_view name, const config& values) {
  return find_plugin(name, values)
      .and_then([](const std::string& path) {
        return load_plugin_file(path, Table::kind, Table::revision);
      })
      .map([](const void* table) { return static_cast<const Table*>(table); });
}

/// Loads the plug-ins that the setting `algorithms` names, and points its rules to their
/// algorithms.
result<void> load_algorithms(config& values);

} // namespace tutti::detail
