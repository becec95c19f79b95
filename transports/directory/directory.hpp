#pragma once

#include "transports/directory/member_record.hpp"
#include "transports/interface/transport.hpp"

#include <map>
#include <mutex>
#include <set>

namespace tutti::detail {

/// The latest process of each rank of the job: its host, its addresses, and whether it still runs.
/// Only the holder of the progress lock changes it.
class directory {
public:
  using host_id = detail::host_id;

  /// Counts the changes. If one directory has seen all the changes of another and has the same
  /// version, the two are equal.
  struct version {
    /// 1 at the start, and one more for each join and each end.
    std::uint64_t view = 1;
    /// How often the living members have quiesced or resumed, in all.
    std::uint64_t turns = 0;

    friend bool operator==(const version&, const version&) = default;
  };

  /// Encodes the addresses of `transports` in one string, by which peers reach this process.
  static std::string address_record(const std::vector<std::unique_ptr<transport>>& transports);

  /// The same for a poller beyond the first, to be appended to the address record.
  static std::string
  further_address_record(const std::vector<std::unique_ptr<transport>>& transports);

  /// Gets a transport's name and address, and returns the address that replaces it.
  using address_rewriter = function_ref<std::string(std::string_view, std::string_view)>;
  static std::string rewrite_addresses(std::string_view address_record, address_rewriter rewrite);

  static std::optional<std::string_view> address_in(std::string_view address_record,
                                                    std::string_view transport_name,
                                                    std::size_t poller_index = 0);

  directory() = default;

  /// For a process that joins later, and gets the records from a member.
  explicit directory(std::size_t initial_ranks) : initial_ranks_(initial_ranks) {}

  /// A copy whose addresses are those of each process's poller with that index.
  directory for_poller(std::size_t index) const;

  /// Adds one of the processes that start the job, in the next rank.
  void add_initial_rank(host_id host, std::string host_name, std::string address_record,
                        std::uint32_t pid = 0);

  /// Replaces what is known of that rank.
  void enter(const record& update);

  // -- Any thread ---------------------------------------------------------------------------------

  /// How many ranks the job started with.
  std::size_t initial_ranks() const { return initial_ranks_; }

  /// One more than the highest rank.
  std::size_t size() const;

  process_id latest(std::size_t rank) const;

  /// The members that have neither left nor died, by rank.
  std::vector<process_id> living() const;

  bool has_gone(process_id peer) const;

  /// The host of the latest process with the rank of `peer`.
  host_id host_of(process_id peer) const;
  bool same_host(process_id a, process_id b) const { return host_of(a) == host_of(b); }

  /// Such as "rank 3 (host b)".
  std::string describe(process_id peer) const;

  // -- With the progress lock ---------------------------------------------------------------------

  version current() const { return version_; }

  /// The latest process of `rank`. Nothing if no process of that rank has been heard of.
  std::optional<record> at(std::size_t rank) const;

  /// Nothing if `peer` has not been heard of. A process that has a successor counts as dead.
  std::optional<member_state> state_of(process_id peer) const;

  /// False if it was only voted out, and once it has a successor.
  bool proven_dead(process_id peer) const;

  bool replaced(process_id peer) const;
  bool asleep(process_id peer) const;

  /// Alive, and not quiesced.
  bool awake(process_id peer) const {
    return state_of(peer) == member_state::alive && !asleep(peer);
  }

  /// Whether the rank still has its initial process, alive and never quiesced. Every member knows
  /// such a record, so it need not be sent.
  bool unchanged_since_start(std::size_t rank) const;

  /// The ranks that have been heard of and are not `unchanged_since_start`.
  const std::set<std::size_t>& changed_ranks() const { return changed_; }

  std::optional<std::string_view> address(process_id peer, std::string_view transport_name) const;

private:
  struct entry {
    process_id id = stranger;
    std::uint32_t turns = 0;
    member_state state{};
    duration leave{};
    host_id host{};
    std::string address_record;
    std::uint32_t pid = 0;
    std::uint32_t admitted_in = 0;
    bool voted_out = false;
  };

  /// Lets a directory be copied: the copy gets a mutex of its own.
  struct own_mutex : std::mutex {
    own_mutex() = default;
    own_mutex(const own_mutex&) {} // NOLINT(bugprone-copy-constructor-init)
    own_mutex& operator=(const own_mutex&) { return *this; } // NOLINT(cert-oop54-cpp)
  };

  version share_of(const entry* known) const;
  const entry* of_rank(std::size_t rank) const;
  const entry* find(process_id peer) const;

  std::size_t initial_ranks_ = 0;
  std::size_t poller_index_ = 0;
  version version_;
  mutable own_mutex changing_;
  /// Null for a rank that has not been heard of. Copies of a directory share the entries.
  std::vector<std::shared_ptr<const entry>> entries_;
  std::set<std::size_t> changed_;
  std::map<host_id, std::string> host_names_;
};

} // namespace tutti::detail
