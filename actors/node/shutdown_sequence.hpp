#pragma once

#include "actors/core/actor_registry.hpp"
#include "actors/core/tracer.hpp"
#include "actors/membership/membership.hpp"
#include "actors/messaging/endpoint.hpp"
#include "actors/messaging/endpoint_table.hpp"
#include "actors/remote/courier.hpp"
#include "runtime/base/failure.hpp"

namespace tutti::detail {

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

  shutdown_sequence(node_context& node, stop_state& state, parts stopped)
      : node_(node), state_(state), parts_(stopped) {
    parts_.endpoints.add_observer(*this);
  }

  /// Begins an orderly stop. Each actor that was told to stop calls it again, through
  /// `node_context::begin_stop`.
  void advance() {
    // The courier needs a few steps to close, and perhaps its peers.
    if (parts_.mail.awaits_peers())
      parts_.members.post<membership::stay_awake>();
    if (!parts_.mail.closed())
      return parts_.mail.request_stop();
    if (std::exchange(closing_, true))
      return;
    poller& loop = node_.loop();
    stop_upper_actors();
    loop.run_actors();
    state_.takes_sends = false;
    parts_.pool.request_stop();
    loop.run_actors();
    for (const auto& [peer, each] : parts_.endpoints.all())
      each->request_stop();
    loop.start(limit_, node_.values().stop_timeout);
    loop.defer(finish_);
  }

  /// Stops at once and sends the peers nothing, since this process has been declared dead.
  // Each actor finds its `stop` ahead of the failures that follow. The pool then calls
  // `begin_stop`, which closes the rest.
  void expel(std::string cause) {
    state_.why = {errc::expelled, std::move(cause)};
    state_.stopping = true;
    state_.takes_sends = false;
    parts_.endpoints.connections().suspend();
    stop_upper_actors();
    parts_.pool.request_stop();
    for (const auto& [peer, each] : parts_.endpoints.all())
      each->post<endpoint::force_close>(state_.why);
  }

  /// Ends the wait for `peer`, and makes the stop fail with that cause.
  void give_up_on(process_id peer, std::string cause) {
    endpoint* waiting = parts_.endpoints.find(peer);
    if (waiting == nullptr)
      return;
    if (state_.outcome)
      state_.outcome =
          failure(errc::timed_out, "close the endpoint to " + node_.peers().describe(peer), cause,
                  rank_of(peer));
    waiting->post<endpoint::force_close>(fault{errc::timed_out, std::move(cause)});
  }

  /// An extra poller listens until the first has stopped. Otherwise a caller could take the process
  /// for dead before anybody has heard its goodbye.
  void on_first_stopped() {
    first_stopped_ = true;
    if (!closing_)
      return;
    // Peers that have connected since `stop_timeout` passed need a time limit too.
    if (!limit_.is_linked())
      node_.loop().start(limit_, node_.values().stop_timeout);
    node_.loop().defer(finish_);
  }

private:
  void on_endpoint_removed(process_id, const fault&) override {
    if (closing_ && parts_.endpoints.all().empty())
      node_.loop().defer(finish_);
  }

  void on_lingering_over() override {
    if (closing_)
      node_.loop().defer(finish_);
  }

  void stop_upper_actors() {
    state_.stopping = true;
    parts_.members.request_stop();
    for (pinned_actor* each : parts_.actors.adopted())
      each->request_stop();
  }

  void give_up_on_all() {
    for (const auto& [peer, each] : parts_.endpoints.all())
      give_up_on(peer, "it did not take what was sent within stop_timeout");
  }

  void finish() {
    if (!parts_.endpoints.all().empty() || node_.stopped() || !(node_.is_first() || first_stopped_))
      return;
    node_.loop().collect_garbage();
    if (parts_.endpoints.connections().lingering())
      return;
    if (node_.expelled())
      state_.outcome = failure(state_.why.code, "stop the node", state_.why.cause);
    parts_.members.finish();
    limit_.stop();
    // The join server's channels go before their transports.
    node_.loop().collect_garbage();
    parts_.endpoints.close_connections();
    parts_.actors.quit_all();
    if (tracer* trace = node_.trace())
      trace->flush();
    state_.stopped.store(true, std::memory_order_release);
  }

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
