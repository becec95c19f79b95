#pragma once

#include "transports/interface/frame.hpp"

namespace tutti::detail::rails {

// A *unit* is a frame or a put. Each direction numbers its units from 0, over all rails. A unit
// carries no number: it has the one after the rail's last unit, unless a `seek` came first. The
// `receipt` in a frame's header confirms so many more of the units that came on its rail.

/// The frames that the two ends of a multi-rail channel keep to themselves. None has a payload.
enum class signal : std::uint8_t {
  restart = 9, ///< Opens a rail that replaces all others. The word is the next unit that is due.
  seek,        ///< The word is the number of this rail's next unit.
  farewell,    ///< The channel was closed on purpose. The word is how many units were sent.
  receipt,     ///< The word is how many units have come on this rail.
  probe,       ///< Asks for a receipt.
  lost,        ///< The tag is a rail that was closed, and the word how many units had come on it.
  lost_too,    ///< The same, as the answer.
};

inline frame_header header_of(signal kind, std::uint64_t word = 0, std::uint64_t tag = 0) {
  return {.kind = static_cast<std::uint8_t>(kind), .tag = tag, .word = word};
}

inline bool is_signal(const frame_header& header) {
  return header.kind >= static_cast<std::uint8_t>(signal::restart) &&
         header.kind <= static_cast<std::uint8_t>(signal::lost_too);
}

/// Units of this size are striped, and with several rails they are confirmed at once.
inline constexpr std::size_t least_bulk = 16 << 10;

/// On a lone rail, so much may wait for a frame to carry its receipt.
inline constexpr std::size_t most_unreported = 512 << 10;

/// With several rails, a put is cut into pieces of this size.
inline constexpr std::size_t largest_piece = 128 << 10;
inline constexpr std::size_t largest_put = 1 << 20;

/// A sender takes nothing more while the units from the oldest unconfirmed one on weigh this much.
inline constexpr std::size_t largest_window = 8 << 20;

/// What a unit counts against the window: its payload, and the memory that keeps track of it.
constexpr std::size_t weight_of(std::size_t payload) {
  return payload + 128;
}

} // namespace tutti::detail::rails
