#pragma once

#include "transports/join/join_session.hpp"

#include <tutti/membership.hpp>

namespace tutti::detail {

/// What the membership actor needs from the rest of its poller. It calls with the progress lock.
class membership_client {
public:
  virtual ~membership_client() = default;

  /// Passes a change on to the user. Only the first poller's membership actor calls this.
  virtual void on_change(const membership_change& change) = 0;

  /// Stops the poller without a goodbye to its peers, for which this process is dead.
  virtual void expel(std::string cause) = 0;

  /// Ends the wait of a stopping node for `peer`. `node::stop` then fails with that cause.
  virtual void give_up_on(process_id peer, std::string cause) = 0;

  /// Tells a further poller that the first has stopped.
  virtual void on_first_stopped() = 0;

  /// Sends `tutti top` or `tutti dump` the statistics that it has asked for.
  virtual void answer_survey(const join_protocol::stats_request& asked,
                             std::weak_ptr<join_session> asker) = 0;
};

} // namespace tutti::detail
