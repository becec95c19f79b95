#pragma once

#include "actors/core/node_context.hpp"
#include "actors/core/pinned_actor.hpp"
#include "actors/core/process_index.hpp"
#include "actors/messaging/endpoint_hooks.hpp"
#include "actors/messaging/frames/protocol.hpp"
#include "transports/connect/connection_manager.hpp"

#include <set>

namespace tutti::detail {

class endpoint;
class receive_pool;

/// Owns the endpoints of one poller and the connection manager that gives them channels. It
/// remembers why each endpoint has closed. All but `handle_of` needs the progress lock.
class endpoint_table final : connection_manager::client {
public:
  endpoint_table(node_context& node, credentials self,
                 std::vector<std::unique_ptr<transport>> transports);
  ~endpoint_table() override;

  // -- While the node is made ---------------------------------------------------------------------

  /// Names the pool that gets the point-to-point messages.
  void deliver_to(receive_pool& pool) { pool_ = &pool; }

  /// Gives `handler` the frames of the kinds from `first` to `last`.
  void handle_frames(frame_kind first, frame_kind last, frame_handler& handler);

  void add_observer(peer_observer& added) { observers_.push_back(&added); }

  /// Gets the channel of a caller that has proved the secret but is no member. If this is not set,
  /// the channel is closed.
  std::function<void(std::unique_ptr<channel>)> stranger_handler;

  // -- Finding endpoints --------------------------------------------------------------------------

  /// Null if there is none yet, or none any more.
  endpoint* find(process_id peer) const { return by_peer_.get(peer); }

  /// Connects if need be. Null if the endpoint has closed.
  endpoint* find_or_open(process_id peer) {
    endpoint* known = find(peer);
    return known != nullptr ? known : open(peer);
  }

  /// Whether the endpoint has been given a channel, and has not closed it for a quiesce.
  bool has_channel(process_id peer) const { return with_channel_.contains(peer); }

  /// The endpoint, or null unless `has_channel`.
  endpoint* find_connected(process_id peer) const {
    return has_channel(peer) ? find(peer) : nullptr;
  }

  const std::map<process_id, std::unique_ptr<endpoint>>& all() const { return endpoints_; }

  /// Adds what `find` reads.
  void list_working_set(working_set& out, process_id peer) const {
    out.add(by_peer_);
    if (const auto* entry = by_peer_.find(peer))
      out.add(*entry);
  }

  /// Null if there is no endpoint.
  actor_handle handle_of(process_id peer) const;

  /// Has the endpoint for `peer` send a control frame, if there is one.
  void send_control(process_id peer, const frame_header& header,
                    std::optional<std::uint64_t> body = {}) const;

  bool has_closed(process_id peer) const { return closed_.contains(peer); }
  fault why_closed(process_id peer) const;

  /// Ends an outgoing operation whose peer `has_closed`.
  void refuse(operation& op) const;

  // -- Connections --------------------------------------------------------------------------------

  /// Only until `close_connections`.
  connection_manager& connections() const { return *connections_; }
  void close_connections() { connections_.reset(); }

  /// Null if no transport lets a host's ranks share memory, or the node has stopped.
  memory_exchange* sharing() const { return connections_ ? connections_->sharing() : nullptr; }

  /// Whether new channels may be made. They may not while the node is quiesced.
  bool dials() const { return dials_; }
  void allow_dials(bool allowed) { dials_ = allowed; }

  /// Whether endpoints that have delivered everything are to wait with their goodbyes.
  bool holds_goodbyes() const { return holds_goodbyes_; }
  void hold_goodbyes(bool held) { holds_goodbyes_ = held; }

  // -- For the endpoints --------------------------------------------------------------------------

  /// How many sends to any peer are in a rendezvous.
  std::size_t rendezvous_sends = 0;

  /// Null for the kinds that an endpoint handles itself.
  frame_handler* handler_for(frame_kind kind) const {
    return handlers_[static_cast<std::size_t>(kind)];
  }

  /// Calls one method of every observer.
  template <class... Parameters, class... Args>
  void notify(void (peer_observer::*event)(Parameters...), const Args&... args) const {
    for (peer_observer* each : observers_)
      (each->*event)(args...);
  }

  void note_channel(process_id peer, bool present);

  /// Records that nothing more comes from `peer`. `flushed` says that it got all that we sent.
  void mark_closed(process_id peer, const fault& why, bool flushed);

  /// Removes an endpoint that is ending, after `mark_closed`.
  void remove(process_id peer, const fault& why);

private:
  struct closed_endpoint {
    fault why;
    bool flushed;
  };

  endpoint* open(process_id peer);
  endpoint& make(process_id peer);

  connection_manager::answer answer_to(process_id caller) const override;
  void on_stranger(std::unique_ptr<channel> link) override;
  void on_connected(process_id peer, std::unique_ptr<channel> link) override;
  void on_unreachable(process_id peer, errc code, std::string cause) override;
  void on_lingering_over() override { notify(&peer_observer::on_lingering_over); }
  void on_fallback(std::string warning) override;

  process_index<endpoint*> by_peer_;
  node_context& node_;
  receive_pool* pool_ = nullptr;
  std::vector<peer_observer*> observers_;
  bool dials_ = true;
  bool holds_goodbyes_ = false;
  std::set<process_id> with_channel_;
  std::map<process_id, closed_endpoint> closed_;
  std::unique_ptr<connection_manager> connections_;
  std::map<process_id, std::unique_ptr<endpoint>> endpoints_;
  std::vector<frame_handler*> handlers_ = std::vector<frame_handler*>(UINT8_MAX + 1);

  mutable std::mutex handles_guard_;
  std::map<process_id, actor_handle> handles_;
};

} // namespace tutti::detail
