#pragma once

// What a client and a member say to each other. `docs/internals/wire.md` has the rules.

#include "actors/cluster/common/note.hpp"

#include <tutti/error.hpp>

namespace tutti::detail {

/// The most bytes in one note, either way.
inline constexpr std::size_t longest_client_note = 4 << 20;

/// A side may send while less than this much of its notes is unconsumed.
inline constexpr std::uint64_t client_window = 1 << 20;

struct client_note {
  enum class verb : std::uint8_t {
    // Either way. The first three need no credit.
    ping,
    pong,
    credit,  ///< `number` more may be sent.
    hello,   ///< The `number` of the codec's format, and in `payload` the names of all types.
    message, ///< `number` is its ID, and `actor` the client's sender or receiver.

    // From the client. `number` is that of the call, which `found` or `refused` repeats.
    find,        ///< Is `name` offered, with that `kind` and `interface`?
    subscribe,   ///< Send me the topic `name`.
    unsubscribe, ///< Send it no more.
    goodbye,     ///< Hang up once you have passed on all that I have sent.

    // From the member.
    found,
    refused,   ///< With a `code`, and the cause in `payload`. Call 0 is the connection itself.
    published, ///< A message or a notice of the topic `name`.
    release,   ///< Nobody holds `actor` any more, which you have named `number` times.
    leaving,   ///< Go to another member.
  };

  /// Nothing if the bytes are malformed.
  static std::optional<client_note> decode(std::string_view bytes);
  std::string encode() const;

  verb what{};
  std::uint64_t number = 0;
  std::uint64_t actor = 0;
  std::string name;
  std::optional<std::string> key;
  service_kind kind{};
  actor_interface interface;
  /// The IDs of the client's actors whose handles are in the `payload`.
  std::vector<std::uint64_t> handles;
  errc code = errc::invalid_argument;
  std::string payload;
};

} // namespace tutti::detail
