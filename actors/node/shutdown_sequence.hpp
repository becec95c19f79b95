#pragma once

#include "actors/core/actor_registry.hpp"
#include "actors/messaging/endpoint_table.hpp"

namespace tutti::detail {

class courier;
class membership;

/// Stops the actors of one poller from the top down, so that each layer's last messages still go
/// out through the one below. It needs the progress lock.
class shutdown_sequence final : peer_observer {
public:
  struct parts {
    actor_registry& actors;
    endpoint_table& endpoints;
    pinned_actor& pool;
    courier& mail;
    membership& members;
  };

  shutdown_sequence(node_context& node, stop_state& state, parts stopped);

  /// Begins an orderly stop. Each actor that was told to stop calls it again, through
  /// `node_context::begin_stop`.
  void advance();

  /// Stops at once and sends the peers nothing, since this process has been declared dead.
  void expel(std::string cause);

  /// Ends the wait for `peer`, and makes the stop fail with that cause.
  void give_up_on(process_id peer, std::string cause);

  /// An extra poller listens until the first has stopped. Otherwise a caller could take the process
  /// for dead before anybody has heard its goodbye.
  void on_first_stopped();

private:
  void on_endpoint_removed(process_id peer, const fault& why) override;
  void on_lingering_over() override;
  void stop_upper_actors();
  void give_up_on_all();
  void finish();

  node_context& node_;
  stop_state& state_;
  parts parts_;
  /// Whether the endpoints are being closed in order.
  bool closing_ = false;
  bool first_stopped_ = false;
  timer limit_{[this] { give_up_on_all(); }};
  deferred_task finish_{[this] { finish(); }};
};

} // namespace tutti::detail
