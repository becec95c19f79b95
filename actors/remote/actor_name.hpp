#pragma once

#include <caf/fwd.hpp>
#include <fmt/core.h>

#include <memory>
#include <string>

namespace tutti::detail {

/// What errors, dumps, counters and traces call an actor. Its home tells those who get its handle.
struct actor_name {
  /// Where the name is from. A later kind replaces an earlier one.
  enum class kind : std::uint8_t { type, group, published };

  static constexpr std::size_t longest = 200;

  static std::shared_ptr<const actor_name> make(kind from, std::string_view text) {
    return std::make_shared<const actor_name>(
        actor_name{from, std::string{text.substr(0, longest)}});
  }

  kind from;
  std::string text;
};

/// Null for an actor that has none.
using name_ptr = std::shared_ptr<const actor_name>;

/// Such as "actor 'order-book'", "actor 8 (shards)" or "actor 8".
inline std::string describe_actor(caf::actor_id id, const name_ptr& name) {
  if (!name)
    return fmt::format("actor {}", id);
  return name->from == actor_name::kind::published ? fmt::format("actor '{}'", name->text)
                                                   : fmt::format("actor {} ({})", id, name->text);
}

} // namespace tutti::detail
