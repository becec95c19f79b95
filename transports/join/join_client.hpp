#pragma once

#include "runtime/settings/config.hpp"
#include "transports/connect/connection_manager.hpp"
#include "transports/join/join_messages.hpp"

namespace tutti::detail {

/// How often the first members call at rank 0's address while the job has no rank 0.
inline constexpr duration rejoin_request_interval = std::chrono::milliseconds{250};

/// The credentials of process `self` in `job`.
credentials credentials_for(process_id self, std::uint64_t job, const config& values,
                            std::string secret);

/// All that a process needs to start its node, once it has joined.
struct join_result {
  credentials self;
  directory peers;
  std::string rank_0_address;
  /// The CPUs of each rank when the job starts. Empty for a process that joins later.
  std::vector<join_protocol::cpu_affinity> cpu_affinities;
  std::vector<std::unique_ptr<transport>> transports;
  /// Holds the members' early calls, for `connection_manager::take_over`. May be null.
  std::unique_ptr<connection_manager> earlier;
};

/// Gets a process into a job that it finds running, or that it starts with the others. It never
/// blocks: step the poller until it has `ended`, which it does about `start_timeout` at the latest.
/// Neither `take` nor the destructor may be called within a step.
class join_client {
public:
  /// Where the job may be found.
  struct candidates {
    std::vector<connection_manager::route> routes;
    std::vector<record> members;
    /// Why there are no more candidates, for the error message.
    std::vector<std::string> failures;
    /// Whether to give up if none of them answers.
    bool last_chance = false;
  };

  struct setup {
    poller& owner;
    config values;
    std::string secret;
    std::vector<std::unique_ptr<transport>> transports;
    host_id host{};
    std::string host_name;
    /// Called before each round of calls.
    std::function<candidates()> look;
    join_protocol::cpu_affinity where;
    /// Whether this process listens on loopback only.
    bool local = false;
    /// Whether this is rank 0 at the job's address, and so runs the rendezvous server.
    bool hosts = false;
    /// The job's address, if the other ranks know it as that of rank 0.
    std::string rank_0_address;
    /// The addresses of this process's further pollers.
    std::string further_address_record;
  };

  static std::unique_ptr<join_client> make(setup given);

  virtual ~join_client() = default;

  virtual bool ended() const = 0;

  /// Call it after `ended`. The code is `unreachable` if a `last_chance` reached nobody.
  virtual result<join_result> take() = 0;
};

} // namespace tutti::detail
