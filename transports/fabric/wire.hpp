#pragma once

#include "transports/fabric/plugin_names.hpp"

// The messages on a fabric, as docs/internals/wire.md describes them.

namespace tutti::detail::fabric {

enum class message_kind : std::uint32_t {
  frame,  ///< A `frame_header` and its payload.
  piece,  ///< A `placement`, and the bytes that go there.
  offer,  ///< A `placement`, and for each rail a list: the descriptor to read from, or nothing.
  answer, ///< An `offer_answer`.
  loan,   ///< A `placement`, as the header of the library's own rendezvous.
  batch,  ///< Small frames, each after a `batch_entry`.
  ring,   ///< The `u64` ID and the descriptor of an `eager_ring`. If empty, it only wakes the peer.
};

struct batch_entry {
  frame_header header;
  std::uint64_t size;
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
  /// The receiver's token for the connection, which only a member of the job can know.
  std::uint64_t token;

  sequence place() const { return mark & ~(sequence_step - 1); }
  message_kind kind() const { return message_kind{mark & (sequence_step - 1)}; }
};

struct placement {
  region_key key;
  std::uint64_t offset;
  std::uint64_t size;
  /// The sender's ID for a large put.
  std::uint64_t put_id;
};

struct offer_answer {
  std::uint64_t put_id;
  /// 1 if the receiver could not read the data, and wants it in pieces.
  std::uint32_t wants_pieces;
  /// A bit for each rail on which a read has failed.
  std::uint32_t failed_rails;
};

inline constexpr std::size_t frame_overhead = sizeof(prefix) + sizeof(frame_header);
static_assert(sizeof(prefix) + sizeof(placement) + least_max_packed <= largest_message);
static_assert(sizeof(placement) >= sizeof(frame_header));

} // namespace tutti::detail::fabric
