#pragma once

#include "runtime/base/process_id.hpp"

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace tutti::detail {

// What two processes say before they trust a connection. Neither sends the secret; each proves
// it over both greetings, so a proof fits no other connection, direction or pair of ranks.
//
//   dialer                         acceptor
//   greeting               ->
//                          <-      greeting, proof
//   proof                  ->
//                          <-      welcome, or why not
//
// Each is one frame, with the `handshake_step` as its kind, `protocol_magic` as its tag and
// `protocol_version` as its word. In place of either answer the acceptor may say `refusal` to
// another version, `busy` if it has too many callers, or `nobody` if it is in no job yet.

/// Spells "tutti", to tell our handshake from other protocols.
inline constexpr std::uint64_t protocol_magic = 0x69'74'74'75'74;

/// Changes whenever anything on the wire does.
inline constexpr std::uint64_t protocol_version = 11;

enum class handshake_step : std::uint8_t {
  greeting = 1,
  reply,
  proof,
  welcome,
  refusal,
  dismissal, ///< The dialer was declared dead.
  busy,      ///< Try again soon.
  nobody,
  not_now,   ///< The acceptor is quiesced, or cannot take another channel from the dialer.
  forgotten, ///< The acceptor has closed that session on purpose.
  severed,   ///< That session broke at the acceptor.
};

enum class call_purpose : std::uint32_t {
  begin,
  resume, ///< The dialer has the session already.
  watch,  ///< It belongs to no session, and only waits for the end of the acceptor.
};

/// Where a connection belongs in a multi-rail session. All zero unless the transport `may_reset`.
struct rail_place {
  /// Numbers, from 1, the channels that the two processes have had. Either may dial the next.
  std::uint32_t session = 0;
  /// A connection of a later generation replaces all of the session's others. The lower of the two
  /// processes chooses even numbers, and the higher odd ones.
  std::uint32_t generation = 0;
  /// 0 for the first connection of a generation. No number is used twice in one generation.
  std::uint32_t rail = 0;
  call_purpose purpose = call_purpose::begin;
};

struct greeting {
  /// A process outside the job names itself and the callee `stranger`.
  process_id from{};
  process_id to{};
  /// Drawn when the job starts, to tell it from others with the same secret. 0 from a stranger.
  std::uint64_t job = 0;
  /// The settings that shape the protocol, which must be equal on both sides.
  std::uint64_t slab_count = 0;
  std::uint64_t slab_size = 0;
  std::array<std::byte, 16> nonce{};
  rail_place place;
};

enum class role : std::uint8_t { dialer, acceptor };

using proof = std::array<unsigned char, 32>;

/// The HMAC-SHA-256 of `text` under the job's secret. The handshake, a fabric's control socket and
/// the key of TLS each begin their text differently, so that no proof can stand for another.
proof sign(std::string_view secret, std::string_view text);

/// Compares in constant time.
bool same_proof(const proof& a, const proof& b);

/// What one frame of the handshake says. A field that its step does not have is zero.
struct handshake_message {
  handshake_step step{};
  greeting hello;
  proof mac{};

  /// Nothing unless `kind` is a known step, and the payload has exactly that step's size.
  static std::optional<handshake_message> parse(std::uint8_t kind,
                                                std::span<const std::byte> payload);
};

/// Gives `base` a fresh nonce.
greeting with_nonce(greeting base);

/// What `prover` sends to show that it knows `secret`, bound to both greetings.
proof prove(const std::string& secret, role prover, const greeting& dialer,
            const greeting& acceptor);

/// Names the protocol setting in which the peer differs from us. Empty if there is none.
std::string disagreement(const greeting& ours, const greeting& theirs);

} // namespace tutti::detail
