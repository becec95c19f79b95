#pragma once

#include "runtime/metrics/snapshot.hpp"
#include "transports/directory/member_record.hpp"

#include <tutti/error.hpp>

#include <variant>
#include <vector>

// What a stranger (a process outside the job) and the process that it calls say to each other after
// the handshake. A restarted rank 0 is called in the same way by the members of its old job.
//
//   join client         rank 0, before the job has started       a member of the running job
//   join_request    ->  join_status, then welcome or refusal     welcome, redirect or refusal
//   status_request  ->  join_status
//
//   member              rank 0, restarted                        rank 0 of a newer job
//   rejoin_request  ->  hangs up, and joins the members named    gives way, or refusal
//
//   tutti top, dump     any member
//   stats_request   ->  stats_reply
//
// A message is one byte, its place in `message`, and then its fields in order. Numbers are
// little-endian. A string is a 32-bit length and its bytes, and a list a 32-bit count and its
// items. It travels in frames of kind `frame_kind`, whose word is the size of the whole message.

namespace tutti::detail::join_protocol {

inline constexpr std::uint8_t frame_kind = 16;

/// The size limits of a message from a stranger, and of one to a stranger.
inline constexpr std::size_t longest_request = 64 << 10;
inline constexpr std::size_t longest_answer = 256 << 20;

/// The most members that a redirect or a rejoin request names.
inline constexpr std::size_t most_contacts = 4;

/// The CPUs that a process may use, and the kernel on which it competes for them.
struct cpu_affinity {
  static constexpr std::size_t most_cpus = 8192;

  host_id kernel{};
  /// A bit for each CPU.
  std::string mask;

  static cpu_affinity of(host_id kernel, const std::vector<int>& cpus);
  std::vector<int> cpus() const;
};

struct join_request {
  /// Random, so that a second try is not taken for a second process.
  std::uint64_t request_id = 0;
  /// The rank that is asked for, or `config::any_rank`.
  std::int32_t rank = 0;
  std::uint32_t size = 1;
  /// Whether the process listens on loopback only.
  bool local = false;
  /// The settings that must be equal on all ranks: see `job_wide_settings`.
  std::string job_settings;
  /// Only the host, the address record and the process ID are used.
  record who;
  cpu_affinity where;
};

struct status_request {};

/// Says which ranks the job is still waiting for.
struct join_status {
  /// The first missing rank, or -1.
  std::int32_t blamed = -1;
  std::string reason;
};

/// Try again, with these members if there are any. The first is the leader, which admits.
struct redirect {
  /// Why the join client has to wait. Empty if it has only come to the wrong member.
  std::string reason;
  std::vector<record> members;
};

struct refusal {
  /// `start_failed`, `incompatible` or `invalid_setting`; for a rejoin request, `expelled`.
  errc code = errc::start_failed;
  std::int32_t blamed = -1;
  std::string reason;
};

struct welcome {
  std::uint64_t job = 0;
  /// `stranger` at the job's start, when each process has the rank that it asked for.
  process_id you = stranger;
  std::uint32_t initial_ranks = 1;
  /// Where rank 0 listens whenever it starts. May be empty.
  std::string rank_0_address;
  /// Sorted by rank. Every initial rank has one.
  std::vector<record> records;
  /// At the job's start, one for each record. Later none.
  std::vector<cpu_affinity> cpu_affinities;
  /// The sender.
  process_id from = stranger;
};

struct rejoin_request {
  std::uint32_t size = 1;
  std::string job_settings;
  std::vector<record> members;
  std::uint64_t job = 0;
};

/// Asks a member for its counters and its directory.
struct stats_request {
  bool with_pending = false;
  /// The digest from an earlier reply. The records are sent only if they have changed since.
  std::uint64_t digest = 0;
};

struct stats_reply {
  process_id who{};
  std::uint32_t pid = 0;
  std::uint64_t digest = 0;
  std::vector<record> records;
  snapshot state;
};

using message = std::variant<join_request, status_request, join_status, redirect, refusal, welcome,
                             rejoin_request, stats_request, stats_reply>;

std::string encode(const message& what);

/// Nothing unless `bytes` are one message, whose ranks, counts and lengths are all in range.
std::optional<message> decode(std::string_view bytes);

/// Why `asked` does not fit a job of that size and those settings, if it does not.
std::optional<refusal> check_compatible(const join_request& asked, std::size_t initial_ranks,
                                        const std::string& job_settings);

/// The refusal of a process that listens on loopback only, in a job that has other hosts.
refusal loopback_refusal(const join_request& asked);

} // namespace tutti::detail::join_protocol
