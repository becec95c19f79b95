#pragma once

#include "transports/fabric/plugin_interface.hpp"

// The messages on a fabric, as docs/internals/wire.md describes them.

namespace tutti::detail::fabric {

enum class message_kind : std::uint32_t {
  frame,  ///< A `frame_header` and its payload.
  piece,  ///< A `placement`, and the bytes of a small put.
  offer,  ///< A `placement`, and the descriptor under which a larger put can be read.
  answer, ///< An `offer_answer`.
};

/// A message's place in the order of its connection. It wraps around.
using sequence = std::uint32_t;
inline constexpr sequence sequence_step = 8;

/// A mark that no message has.
inline constexpr sequence unreached = sequence_step - 1;

constexpr bool comes_before(sequence a, sequence b) {
  return static_cast<std::int32_t>(a - b) < 0;
}

/// Starts every message.
struct prefix {
  /// The receiver's ID for the connection.
  std::uint32_t id;
  /// The sequence plus the kind, so that one comparison finds the frame that is due.
  std::uint32_t mark;

  sequence place() const { return mark & ~(sequence_step - 1); }
  message_kind kind() const { return message_kind{mark & (sequence_step - 1)}; }
};

struct placement {
  region_key key;
  std::uint64_t offset;
  std::uint32_t size;
  /// The sender's ID for an offered put.
  std::uint16_t put_id;
  std::uint16_t rail;
};

struct offer_answer {
  std::uint16_t put_id;
  /// 1 asks for the offer again, over another rail.
  std::uint16_t rail_failed;
};

inline constexpr std::size_t frame_overhead = sizeof(prefix) + sizeof(frame_header);
static_assert(frame_overhead + least_max_packed == largest_message);
static_assert(sizeof(placement) == sizeof(frame_header));

} // namespace tutti::detail::fabric
