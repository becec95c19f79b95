#pragma once

#include <cstdint>
#include <string>

namespace tutti::detail {

/// What a warning is about. Without a handler, all but the first go to standard error, where each
/// kind has a limit of its own, so that a flood of one hides no other.
enum class warning_kind : std::uint8_t {
  peer_lost, ///< The operations that needed the peer report it.
  expelled,
  lost_message,
  lost_notice,
  slower_transport,
  slow_callback,
  shortage,
  other,
};

} // namespace tutti::detail
