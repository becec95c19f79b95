#pragma once

#include "runtime/settings/config.hpp"
#include "transports/join/join_session.hpp"

#include <map>

namespace tutti::cli {

/// What lets the command into a job, and whom it may ask first.
struct way_in {
  std::string secret;
  detail::tls_mode tls = detail::tls_mode::between_hosts;
  /// Processes that are known by their records, with their process IDs.
  std::vector<std::pair<detail::record, std::uint32_t>> members;
  /// HOST:PORT of others.
  std::vector<std::string> addresses;
  /// How many ranks the job has at least.
  std::size_t size = 0;
};

/// One rank, as a round of questions has found it.
struct rank_view {
  /// Its latest process. The host's name is empty if nobody who answered knows of one.
  detail::record who;
  /// 0 if it is not known.
  std::uint32_t pid = 0;
  std::optional<detail::snapshot> state;
  /// When that came.
  detail::time_point when;
  /// Why there is none, such as "has died" or "does not answer: ...".
  std::string absence;

  /// Whether it should have answered.
  bool silent() const { return !state && who.state == detail::standing::alive && !who.asleep(); }
};

using job_view = std::map<int, rank_view>;

/// Asks all ranks of a job at once, each over a connection of its own, as a visitor that proves the
/// secret. It is no member, so its coming and going changes nothing for the job.
class canvass {
public:
  /// `patience` is how long a round waits for each rank.
  static result<std::unique_ptr<canvass>> make(way_in entry, detail::duration patience);

  virtual ~canvass() = default;

  /// A rank that has yet to answer an earlier round is not waited for again. It fails if no rank is
  /// known, and with `unreachable` if none that is known is there any more.
  virtual result<job_view> ask(bool with_pending) = 0;

  /// Lets time pass, and late answers come.
  virtual void pause(detail::duration length) = 0;
};

} // namespace tutti::cli
