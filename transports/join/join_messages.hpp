#pragma once

#include "runtime/metrics/snapshot.hpp"
#include "transports/interface/member_record.hpp"

#include <tutti/error.hpp>

#include <variant>
#include <vector>

// What a visitor and the process that it visits say to each other after the handshake.
//
//   join client        rank 0, before the job has started    a member of the running job
//   application  ->  waiting, until a welcome or refusal   welcome, redirect or refusal
//   inquiry      ->  waiting
//
//   member           rank 0, restarted                     rank 0 of a newer job
//   rejoin request      ->  hangs up, and applies to those named  hangs up and gives way, or
//   refusal
//
//   tutti top, dump  any member
//   survey       ->  account
//
// A message is one byte, its place in `message`, and then its fields in order. Numbers are
// little-endian. A string is a 32-bit length and its bytes, and a list a 32-bit count and its
// items. It travels in frames of kind `frame_kind`, whose word is the size of the whole message.

namespace tutti::detail::admission {

inline constexpr std::uint8_t frame_kind = 16;

/// The limits on a message from a visitor, and on one to a visitor.
inline constexpr std::size_t longest_request = 64 << 10;
inline constexpr std::size_t longest_answer = 256 << 20;

/// The most members that a redirect or a rejoin request names.
inline constexpr std::size_t most_contacts = 4;

/// The CPUs that a process may use, which it shares with others on that kernel.
struct seat {
  static constexpr std::size_t most_cpus = 8192;

  host_id kernel{};
  /// A bit for each CPU.
  std::string mask;

  static seat of(host_id kernel, const std::vector<int>& cpus);
  std::vector<int> cpus() const;
};

struct application {
  /// Random, so that a second try is not taken for a second process.
  std::uint64_t ticket = 0;
  /// Or `config::any_rank`.
  std::int32_t rank = 0;
  std::uint32_t size = 1;
  /// Whether it listens for this host only.
  bool local = false;
  /// See `common_terms`.
  std::string terms;
  /// Only the host, the card and the process ID count.
  record who;
  seat where;
};

struct inquiry {};

/// Says which ranks are missing.
struct waiting {
  /// The first of them, or -1.
  std::int32_t blamed = -1;
  std::string words;
};

/// Try again, with these members if there are any. The first is the coordinator.
struct redirect {
  /// Why the join client has to wait. Empty if it has only come to the wrong member.
  std::string words;
  std::vector<record> members;
};

struct refusal {
  /// `start_failed`, `incompatible` or `invalid_setting`; for a rejoin request, `expelled`.
  errc code = errc::start_failed;
  std::int32_t blamed = -1;
  std::string words;
};

struct welcome {
  std::uint64_t job = 0;
  /// `stranger` at the founding, when each has the rank that it asked for.
  process_id you = stranger;
  std::uint32_t initial_ranks = 1;
  /// Where rank 0 listens whenever it starts. May be empty.
  std::string home;
  /// By rank. None of the initial ranks' ranks is left out.
  std::vector<record> records;
  /// At the founding one for each record, and later none.
  std::vector<seat> seats;
  /// Who says this.
  process_id from = stranger;
};

struct rejoin_request {
  std::uint32_t size = 1;
  std::string terms;
  std::vector<record> members;
  std::uint64_t job = 0;
};

/// Asks a member about itself.
struct survey {
  bool with_pending = false;
  /// That of an earlier account. The records come only if they differ from those.
  std::uint64_t digest = 0;
};

struct account {
  process_id who{};
  std::uint32_t pid = 0;
  std::uint64_t digest = 0;
  std::vector<record> records;
  snapshot state;
};

using message = std::variant<application, inquiry, waiting, redirect, refusal, welcome,
                             rejoin_request, survey, account>;

std::string encode(const message& what);

/// Nothing unless `bytes` are one message, whose ranks, counts and lengths are all in range.
std::optional<message> decode(std::string_view bytes);

/// Why `asked` does not fit a job of that size and those terms, if it does not.
std::optional<refusal> misfit(const application& asked, std::size_t initial_ranks,
                              const std::string& terms);

/// For a process that listens on loopback only, in a job that has other hosts.
refusal out_of_reach(const application& asked);

} // namespace tutti::detail::admission
