#pragma once

#include "actors/core/envelope.hpp"
#include "actors/messaging/credit/credit.hpp"
#include "runtime/base/byte_io.hpp"
#include "transports/interface/frame.hpp"

#include <algorithm>

// What two endpoints say to each other. `docs/internals/architecture.md` tells how the frames fit
// together.

namespace tutti::detail {

/// The comments give the use of the header's `word`, and the payload. An ID is the sender's number
/// for a message whose data it still has.
enum class frame_kind : std::uint8_t {
  // To the receive pool. The first five carry a message's traffic class, context and tag.
  eager = 16,      ///< The message's word; its data.
  request_to_send, ///< The message's word; a `request_to_send`.
  offer,           ///< The message's word; an `offered_message`. It needs no credit.
  withdraw, ///< An ID: drop that message if nothing has matched it, and say so. See `eager_id`.
  retract,  ///< An ID: that message's buffer is gone already. Has a byte if it was revoked.
  starved,  ///< An epoch: there is a backlog and no credit, so forward a page of your receives.
  backlog_empty, ///< The backlog is empty.
  borrow,        ///< The `credit` that the next message lacks. A `loan` answers it.
  repay,         ///< A borrowed `credit` that is not needed.
  active,        ///< Its number; its data. The tag is the handler.

  // To the sending half of an endpoint.
  credit,         ///< A `credit`.
  loan,           ///< A `credit`. If it is empty there is no room, and another comes when there is.
  receive_posted, ///< A receive's ID, with its context and tag; the epoch.
  receive_gone,   ///< A receive's ID.
  page_end,       ///< The `unforwarded_receives`, of which the tag has the newest; the epoch.
  offer_answer,   ///< Whether the message was taken.
  withdrawn,      ///< An ID.
  clear_to_send,  ///< An ID; a `clear_to_send_body`.
  single_copy,    ///< An ID; a `shared_copy`.
  finished,       ///< An ID: the receiver has it all.
  receive_aborted, ///< An ID: the receive has ended early. The tag is 1 if it was revoked.
  active_done,     ///< The number of the last active message that found its handler.
  active_refused,  ///< The number of one that did not. Those before it did.
  flushed,         ///< The number of a flush.

  // To the receiving half.
  fragment,      ///< The offset; data. The tag is the ID.
  chunk_written, ///< An ID; a `write_report`.

  // To the courier. `actors/remote/` defines what they hold.
  letter,      ///< A letter, or the end of one.
  letter_part, ///< Bytes that come before those of the next letter.

  // To the membership actor.
  update,     ///< 0; a `record`.
  neighbour,  ///< 1 if rounds are to pass over this connection, and 0 if no longer.
  proposal,   ///< 0; a `proposal`.
  reply,      ///< 0; a `reply`.
  grant,      ///< 0; a `grant`.
  hand_over,  ///< A number: we are about to quiesce or to stop; do you stay awake?
  taken_over, ///< That number, if the answer is yes.

  // To the endpoint's `endpoint_quiesce`, which explains them.
  pause,
  drained,
  last_frame,
  resumed,

  // To the endpoint as a whole.
  ping,
  pong,
  flush,   ///< Its number.
  closing, ///< No more of your messages will be matched.
  goodbye, ///< How many eager messages came. Nothing follows, and the peer closes the connection.

  window, ///< To a window or a remote window. `actors/windows/` defines it.

  // To the receive pool: other forms of `eager`.
  eager_head,        ///< Has the size in place of data that is too long for the channel.
  eager_part,        ///< The next of those bytes. All the parts follow their head at once.
  eager_synchronous, ///< Has an ID before the data. `finished` answers it once it is received.
};

/// IDs start at 1. A `withdraw` with this ID recalls an eager message, whose word is its payload.
/// It always gets a `withdrawn`, whose tag says whether the message was dropped.
inline constexpr std::uint64_t eager_id = 0;

/// Starts the rendezvous protocol for one message.
struct request_to_send {
  std::uint64_t id = 0;
  std::uint64_t size = 0;
  /// Where the data lies in the sender, or 0 if the receiver cannot copy it from there.
  std::uint64_t address = 0;
};

/// A starved sender is forwarded so many receives each time that it asks.
inline constexpr std::size_t receives_per_page = 1024;

/// The IDs of the receives that are left after a page. Both are 0 if none is.
struct unforwarded_receives {
  std::uint64_t oldest = 0;
  std::uint64_t newest = 0;
};

struct offered_message {
  request_to_send message;
  /// The ID of the forwarded receive that the message is for.
  std::uint64_t receive_id = 0;
};

struct byte_range {
  std::uint64_t offset = 0;
  std::uint64_t length = 0;

  bool within(std::uint64_t size) const { return offset <= size && length <= size - offset; }
};

/// Asks for part of a rendezvous message.
struct clear_to_send_body {
  byte_range part;
  /// Whether the receiver has exposed its buffer for puts, under the message's ID.
  std::uint32_t exposed = 0;
  /// Whether the send ends with this part. Otherwise it ends with `finished`.
  std::uint32_t last = 0;
};

/// Invites the sender to help with a single-copy transfer.
struct shared_copy {
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  std::uint64_t chunk_size = 0;
  std::uint32_t cursor = 0;
  std::uint32_t epoch = 0;

  byte_range bytes_of(std::uint32_t first_chunk, std::uint32_t last_chunk) const {
    const auto begin = std::min(first_chunk * chunk_size, size);
    return {begin, std::min(last_chunk * chunk_size, size) - begin};
  }
};

/// Releases the sender's claim on a chunk.
struct write_report {
  byte_range part;
  std::uint64_t succeeded = 0;
};

inline frame_header header_of(frame_kind kind, std::uint64_t word, traffic traffic_class = {},
                              const envelope& address = {}) {
  return frame_header::in_words(static_cast<std::uint8_t>(kind),
                                static_cast<std::uint8_t>(traffic_class),
                                static_cast<std::uint32_t>(address.context), address.tag, word);
}

inline frame_kind kind_of(const frame_header& header) {
  return static_cast<frame_kind>(header.kind);
}

inline bool goes_to_pool(frame_kind kind) {
  return kind <= frame_kind::active ||
         (kind >= frame_kind::eager_head && kind <= frame_kind::eager_synchronous);
}

/// The size of the eager message that a frame begins, if it does.
inline std::optional<std::uint64_t> eager_size(const frame_header& header, byte_view payload) {
  byte_reader in{payload};
  std::uint64_t first = 0;
  switch (kind_of(header)) {
  case frame_kind::eager:
    return payload.size();
  case frame_kind::eager_head:
    return in.plain(first) ? std::optional{first} : std::nullopt;
  case frame_kind::eager_synchronous:
    return in.plain(first) ? std::optional{in.rest.size()} : std::nullopt;
  default:
    return std::nullopt;
  }
}

inline envelope envelope_of(const frame_header& header, process_id peer) {
  return {static_cast<context_id>(header.context), peer, header.tag};
}

} // namespace tutti::detail
