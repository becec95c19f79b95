#pragma once

#include "actors/messaging/frames/protocol.hpp"
#include "transports/interface/memory_exchange.hpp"

#include <tutti/detail/update.hpp>
#include <tutti/window_key.hpp>

// The format of window keys and window frames.

namespace tutti::detail {

/// A process's own number for one of its windows or remote windows. Never reused.
enum class window_side_id : std::uint64_t {};

/// What a frame of kind `window` does. It is the low byte of the header's `context`; the `tag` is
/// the side that it goes to, and the `word` the one that it comes from.
enum class window_step : std::uint8_t {
  // From an origin to its window.
  attach,          ///< The size in the key. Nothing below may come before the grant.
  write,           ///< Pieces, each with its data.
  read,            ///< Pieces. It is answered with their data.
  update,          ///< Pieces, each with its operands.
  fetch,           ///< The same, and answered with what was there before.
  notify,          ///< A `notice_body`.
  sync,            ///< It is answered with nothing.
  receive_message, ///< A `message_request`: the data of a large put follows as a message.
  send_message,    ///< The same for a large get.
  abandon_message, ///< The `u64` tag of one.
  release,

  // From a window to an origin.
  grant, ///< A `grant_body`, and the descriptor of a registration if there is one.
  refuse,
  answer,        ///< To the oldest frame that is due one.
  message_ended, ///< A `message_outcome`, for each request.
  recall,        ///< The key is being withdrawn: finish what has started, and send `release`.
};

struct window_header {
  window_step step;
  window_side_id to;
  window_side_id from;
  /// In an update or a fetch, the atomic operation in 24 bits. See `detail_of`.
  std::uint32_t detail = 0;

  static window_header of(const frame_header& header) {
    return {static_cast<window_step>(header.context & 0xff), window_side_id{header.tag},
            window_side_id{header.word}, header.context >> 8};
  }
};

struct window_key_access {
  static constexpr std::uint32_t format = 1;

  static window_key make(process_id home, window_side_id id, std::uint64_t size) {
    window_key key;
    key.format_ = format;
    key.process_ = static_cast<std::uint32_t>(home);
    key.id_ = static_cast<std::uint64_t>(id);
    key.size_ = size;
    return key;
  }

  static bool well_formed(const window_key& key) { return key.format_ == format; }
  static process_id home(const window_key& key) { return process_id{key.process_}; }
  static window_side_id id(const window_key& key) { return window_side_id{key.id_}; }
};

struct grant_body {
  /// Where the window lies, if the origin may copy there directly or is in the same process. Else
  /// 0.
  std::uint64_t base = 0;
  /// Whether the origin has been invited to map the memory, and under which `memory_key`.
  std::uint64_t invited = 0;
  std::uint64_t invitation = 0;
  /// Without an invitation, the origin may map this file, unless its process is 0.
  open_file file;
  /// Where the window begins in either.
  std::uint64_t offset = 0;
};

struct notice_body {
  byte_range put;
  std::uint64_t value = 0;
};

struct message_request {
  byte_range place;
  std::uint64_t tag = 0;
};

struct message_outcome {
  std::uint64_t tag = 0;
  std::uint64_t succeeded = 0;
};

/// The data of large accesses goes in control messages of this context.
inline constexpr context_id window_context{~std::uint32_t{1}};

/// How many requests for messages an origin may have unanswered.
inline constexpr std::size_t messages_at_once = 8;

/// How many bytes of its frames, and of their answers, an origin may have unanswered.
inline constexpr std::uint64_t window_credit = 512 << 10;

inline std::uint32_t detail_of(const update& how) {
  return how.code | std::uint32_t{how.type_code} << 8 | std::uint32_t{how.element_size} << 16;
}

inline update update_in(std::uint32_t detail) {
  return {static_cast<std::uint8_t>(detail), static_cast<std::uint8_t>(detail >> 8),
          static_cast<std::uint8_t>(detail >> 16)};
}

} // namespace tutti::detail
