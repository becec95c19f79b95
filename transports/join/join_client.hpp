#pragma once

#include "runtime/settings/config.hpp"
#include "transports/connect/connection_manager.hpp"
#include "transports/join/join_messages.hpp"

namespace tutti::detail {

/// How often the first members call at rank 0's address while the job has no rank 0.
inline constexpr duration rejoin_request_interval = std::chrono::milliseconds{250};

/// Those of process `self` in `job`.
credentials credentials_for(process_id self, std::uint64_t job, const config& values,
                            std::string secret);

/// All that a process has when it may start its node.
struct entry_pass {
  credentials self;
  directory peers;
  std::string home;
  /// Those of all ranks at the founding, and later none.
  std::vector<admission::seat> seats;
  std::vector<std::unique_ptr<transport>> transports;
  /// Has the calls that came early, for `connection_manager::take_over`. May be null.
  std::unique_ptr<connection_manager> earlier;
};

/// Gets a process into a job that it finds running, or that it starts with the others. It never
/// blocks: step the poller until it has `ended`, which it does about `start_timeout` at the latest.
/// Neither `take` nor the destructor may be called within a step.
class join_client {
public:
  /// Where the job may be found.
  struct leads {
    std::vector<connection_manager::route> routes;
    std::vector<record> members;
    /// Why there are not more, for the error.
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
    /// Asked before each round of visits.
    std::function<leads()> look;
    admission::seat where;
    /// Whether it listens for this host only.
    bool local = false;
    /// Whether this is rank 0 and listens at the address, so that the others gather here.
    bool hosts = false;
    /// The address, if the others know it as that of rank 0.
    std::string home;
    /// What follows the addresses of `transports` on its card.
    std::string further_card;
  };

  static std::unique_ptr<join_client> make(setup given);

  virtual ~join_client() = default;

  virtual bool ended() const = 0;

  /// Once it has ended. The code is `unreachable` if a `last_chance` led to nobody.
  virtual result<entry_pass> take() = 0;
};

} // namespace tutti::detail
