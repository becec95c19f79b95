#pragma once

#include "runtime/base/process_id.hpp"

#include <compare>

namespace tutti::detail {

struct link_ends {
  process_id from{};
  process_id to{};

  friend auto operator<=>(const link_ends&, const link_ends&) = default;
};

/// Tells the leader that `link.from` hears nothing from `link.to`.
struct complaint {
  link_ends link;
  std::uint16_t silent_beats = 0;
  /// Whether `from` cannot connect for lack of a resource of its own.
  std::uint8_t starved = 0;
  /// Whether a program's traffic waits for that connection.
  std::uint8_t needed = 0;
};

} // namespace tutti::detail
