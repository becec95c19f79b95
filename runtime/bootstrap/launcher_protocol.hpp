#pragma once

// What a rank and `tutti run` say to each other. Both are on one host, so numbers are in its byte
// order.
//
// A rank inherits one end of a SOCK_SEQPACKET pair, in which the launcher has put a `greeting`.
// Ranks only peek at it, so it is there for every node and every program that the rank starts.
//
// For each exchange, the rank sends one packet: a `request`, its address record, and one end of a
// new stream socket, on which the launcher answers. So no answer is ever left over for a later
// caller. A rank that times out shuts its side of the stream, and all that wait are told who is
// missing.
//
// A process that was restarted first asks who is `running`, and gets those ranks' latest records.
// If they let it in, it says that it has `rejoined`, with its own record.
//
// A node that has started opens a `link`: its packet holds its `node_name`, and one end of a new
// SOCK_SEQPACKET pair, on which both sides send `notice`s. Only the kernel closes the node's end
// before it has said `stopped`, which proves that its process has ended.

#include "runtime/base/byte_io.hpp"
#include "runtime/base/os.hpp"
#include "runtime/base/process_id.hpp"

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tutti::detail::launcher_protocol {

inline constexpr std::size_t secret_bytes = 32;
inline constexpr std::size_t max_record_bytes = 64 << 10;

/// Begins the greeting in every version.
struct preamble {
  std::array<char, 8> magic = {'t', 'u', 't', 't', 'i', 'r', 'u', 'n'};
  std::uint32_t version = 3;
};

struct greeting {
  preamble start;
  std::int32_t rank = 0;
  std::int32_t size = 0;
  std::array<char, secret_bytes> secret{};
  /// 1 if the rank has had a process before.
  std::uint32_t restarted = 0;
};

/// The exchange with which a node's start ends.
inline constexpr std::uint32_t last_step = 1;

enum class purpose : std::uint32_t {
  exchange,
  running,
  rejoined,
  expelled, ///< As `running`, from a process whose last node was expelled.
  link,
  abort, ///< Followed by an `exit_status`. It has no socket, and gets no answer.
};

using exit_status = std::int32_t;

struct request {
  purpose what = purpose::exchange;
  /// How many exchanges of this start have succeeded. Only equal steps meet.
  std::uint32_t step = 0;
};

inline constexpr std::size_t max_packet_bytes = sizeof(request) + max_record_bytes;

/// Followed by every rank's address record, each behind its 32-bit length; or, if a rank is to
/// blame, by the cause in words.
struct answer {
  static constexpr std::int32_t nobody = -1;

  std::int32_t blamed_rank = nobody;
  std::uint32_t body_bytes = 0;
  /// Random, and the same for all ranks in one exchange.
  std::uint64_t number = 0;
};

using detail::random_number;

struct node_name {
  std::uint64_t job = 0;
  process_id self{};
  std::uint32_t unused = 0;

  friend auto operator<=>(const node_name&, const node_name&) = default;
};

enum class notice_kind : std::uint32_t {
  /// To the launcher: the job has declared `who` dead. To a node: it has been declared dead.
  dead,
  /// To a node: the process of `who` has ended without stopping its node.
  ended,

  // From a node to the launcher, about that node itself.
  stopped,
  expelled,
  exiting,  ///< The process has called `exit`, and may yet stop the node.
  going_on, ///< The node was declared dead, but needs no majority and so runs on.
};

struct notice {
  notice_kind what{};
  process_id who{};
};

/// The most notices in one packet.
inline constexpr std::size_t most_notices = 512;

/// The notices of the next packet, or none if no packet waits. `nullopt` once the other end has
/// been closed.
std::optional<std::vector<notice>> receive_notices(int socket);

/// The bytes of one of these structs.
std::string encode(const auto& value) {
  byte_writer<std::string> out;
  out.plain(value);
  return std::move(out.bytes);
}

} // namespace tutti::detail::launcher_protocol
