#pragma once

#include <tl/expected.hpp>

#include <string>

/// \file
/// What all plug-ins have in common. A plug-in is a shared object, `tutti_NAME.so`, that exports
/// one table of functions. It links nothing of Tutti.

/// The interfaces for transports and collective algorithms that are built apart from Tutti.
namespace tutti::plugin {

/// A value, or the cause of a failure in words.
template <class T>
using outcome = tl::expected<T, std::string>;

/// The one object that a plug-in exports. Its layout never changes.
struct stamp {
  /// Which interface the plug-in implements, such as "transport".
  const char* kind;
  /// Rises with each change to that interface. Tutti loads only the revision that it was built
  /// with.
  int revision;
  /// The object that was given to TUTTI_PLUGIN.
  const void* table;
};

} // namespace tutti::plugin

/// Exports `table`, an object at namespace scope. It stands once in a plug-in, outside all
/// namespaces.
#define TUTTI_PLUGIN(table)                                                                        \
  extern "C" [[gnu::visibility("default")]] const ::tutti::plugin::stamp tutti_plugin {            \
    decltype(table)::kind, decltype(table)::revision, &(table)                                     \
  }
