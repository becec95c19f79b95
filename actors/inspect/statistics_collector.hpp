#pragma once

#include "actors/core/node_context.hpp"
#include "actors/core/pinned_actor.hpp"
#include "transports/join/join_session.hpp"

#include <functional>

namespace tutti::detail {

/// Asks the actors of all of a node's pollers, through their mailboxes, for their counters and
/// pending operations. It belongs to the first poller, and needs that one's progress lock.
class statistics_collector final : operation_owner {
public:
  /// Lists the actors of one poller, and is called with that poller's progress lock.
  using actor_lister = std::function<std::vector<pinned_actor*>()>;

  explicit statistics_collector(node_context& first) : node_(first) {}

  /// Adds the next poller, while the node is made.
  void add_poller(actor_lister list) { listers_.push_back(std::move(list)); }

  /// Calls `then` with the answers. An extra poller that has not answered within `timeout` is
  /// listed as pending itself.
  void query(bool with_pending, std::function<void(snapshot)> then,
             duration timeout = duration::max());

  /// Sends `asker` the statistics that it has asked for, unless it hangs up first.
  void answer_survey(const join_protocol::stats_request& asked, std::weak_ptr<join_session> asker);

  /// Starts a call of `node::counters`. Any thread may call this.
  request_base start_reading();

private:
  // Such a call is over too soon to be interrupted.
  void accept(operation& op) override;
  void interrupt(operation_ref, interruption) override {}

  node_context& node_;
  std::vector<actor_lister> listers_;
};

} // namespace tutti::detail
