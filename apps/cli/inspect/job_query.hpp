#pragma once

#include "runtime/settings/config.hpp"
#include "transports/join/join_session.hpp"

#include <map>

namespace tutti::cli {

/// What the command needs to reach a job: its secret, and the processes to ask first.
struct job_access {
  std::string secret;
  detail::tls_mode tls = detail::tls_mode::between_hosts;
  /// Processes that are known by their records, with their process IDs.
  std::vector<std::pair<detail::record, std::uint32_t>> members;
  /// The HOST:PORT of further processes.
  std::vector<std::string> addresses;
  /// How many ranks the job has at least.
  std::size_t size = 0;
};

/// One rank, as one round of requests has found it.
struct rank_view {
  /// The rank's latest process. The host's name is empty if no rank that answered knows of one.
  detail::record who;
  /// 0 if it is not known.
  std::uint32_t pid = 0;
  std::optional<detail::snapshot> state;
  /// When `state` came.
  detail::time_point when;
  /// Why there is no `state`, such as "has died" or "does not answer: ...".
  std::string absence;

  /// Whether the rank should have answered, and has not.
  bool silent() const {
    return !state && who.state == detail::member_state::alive && !who.asleep();
  }
};

using job_view = std::map<int, rank_view>;

/// Asks all ranks of a job for their state at once, each through an `inspector`. The command proves
/// the secret but is no member, so its coming and going changes nothing for the job.
class job_query {
public:
  /// `timeout` is how long a round waits for each rank.
  static result<std::unique_ptr<job_query>> make(job_access access, detail::duration timeout);

  virtual ~job_query() = default;

  /// Runs one round. A rank that has yet to answer an earlier round is not waited for again. It
  /// fails if no rank is known, and with `unreachable` if none that is known is there any more.
  virtual result<job_view> ask(bool with_pending) = 0;

  /// Lets time pass, and late answers come.
  virtual void pause(detail::duration length) = 0;
};

} // namespace tutti::cli
