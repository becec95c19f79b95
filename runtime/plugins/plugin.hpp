#pragma once

#include <tutti/error.hpp>

#include <string_view>

// A plug-in keeps a library out of the processes that do not use it. It exports one object, a table
// of its functions, and needs no symbol of its host, which is often a program that exports none. So
// what they share has to be all in headers: an interface, and errors as text. `tutti_plugin` in
// cmake/plugin.cmake builds one.

namespace tutti::detail {

struct config;

/// The one object that a plug-in exports. Its layout never changes.
struct plugin_stamp {
  /// The version of Tutti that the plug-in was built for.
  const char* version;
  /// `Table::revision`, which rises with each change to the interface.
  int revision;
  const void* table;
};

/// The file of the plug-in `name`, from the first of the folders in docs/operations/fabrics.md that
/// has one.
result<std::string> find_plugin(std::string_view name, const config& values);

result<const void*> load_plugin_file(const std::string& path, int revision);

/// Loads the plug-in `name` for the rest of the process's life, under a `library_guard`. Any thread
/// may call this, any number of times.
template <class Table>
result<const Table*> load_plugin(std::string_view name, const config& values) {
  return find_plugin(name, values)
      .and_then([](const std::string& path) { return load_plugin_file(path, Table::revision); })
      .map([](const void* table) { return static_cast<const Table*>(table); });
}

} // namespace tutti::detail

/// Stands once in a plug-in, outside all namespaces. `table` is an object at namespace scope.
#define TUTTI_PLUGIN(table)                                                                        \
  extern "C" [[gnu::visibility("default")]] const ::tutti::detail::plugin_stamp tutti_plugin {     \
    TUTTI_VERSION, decltype(table)::revision, &(table)                                             \
  }
