#pragma once

#include "frame.hpp"

namespace tutti::detail::rails {

// A *unit* is a frame or a piece of a put. Each direction numbers its units from 0, over all rails.
// A frame carries no number: it has the one after the rail's last unit, unless a `seek` came first.

/// The frames that the two ends of a bundle keep to themselves. None has a payload.
enum class signal : std::uint8_t {
  begin = 9, ///< On rail 0: what follows is numbered.
  seek,      ///< The word is the number of this rail's next frame.
  piece,     ///< Follows a put. The word is its number, and the tag 1 if it is a last piece.
  receipt,   ///< The word is how many units have come on this rail.
  probe,     ///< Asks for a receipt.
  lost,      ///< The tag is a rail that was closed, and the word how many units had come on it.
  lost_too,  ///< The same, as the answer.
};

inline frame_header header_of(signal kind, std::uint64_t word = 0, std::uint64_t tag = 0) {
  return {.kind = static_cast<std::uint8_t>(kind), .tag = tag, .word = word};
}

inline bool is_signal(const frame_header& header) {
  return header.kind >= static_cast<std::uint8_t>(signal::begin) &&
         header.kind <= static_cast<std::uint8_t>(signal::lost_too);
}

/// Units of this size are striped, and a receipt goes out as soon as this much has come.
inline constexpr std::size_t least_bulk = 16 << 10;

inline constexpr std::size_t largest_piece = 128 << 10;
inline constexpr std::size_t largest_put = 1 << 20;

/// A sender takes nothing more while the units from the oldest unconfirmed one on weigh this much.
inline constexpr std::size_t largest_window = 8 << 20;

/// With what it takes to keep track of a unit.
constexpr std::size_t weight_of(std::size_t payload) {
  return payload + 128;
}

} // namespace tutti::detail::rails
