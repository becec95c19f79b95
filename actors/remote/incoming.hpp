#pragma once

#include "actors/remote/inbound_flow.hpp"
#include "actors/remote/outgoing.hpp"
#include "actors/remote/service_dispatcher.hpp"

#include <map>

namespace tutti::detail {

/// Takes packets to the mailboxes of their receivers. Those from one peer to one actor keep their
/// order, also while one waits for its attachments. All of it runs in callbacks, since
/// deserialising is users' code.
class incoming {
public:
  incoming(remote_context& context, message_router& router, warning_log& log, courier_peers& peers,
           letter_log& letters, attachment_exchange& attachments, open_requests& requests,
           exports& exported, imports& imported, outgoing& sending, service_dispatcher& services);
  ~incoming();

  void on_packet(process_id peer, std::unique_ptr<letter> raw);

  /// The peer wants credit as soon as all that it has sent to that actor so far is consumed.
  void request_credit(process_id peer, caf::actor_id id);
  /// Whether messages from that peer to that actor wait for their attachments.
  bool holds_any(process_id peer, caf::actor_id id) const;

  void on_forget(process_id peer, caf::actor_id id);
  void on_peer_gone(process_id peer);
  void close();

  std::uint64_t delivered() const { return delivered_; }

private:
  class attachment;

  inbound_flow& flow_for(process_id peer, caf::actor_id id);
  bool resolve(process_id peer, incoming_packet& next);
  proxy* remote_sender(const incoming_packet& next) const;
  void await_attachments(inbound_flow& flow, incoming_packet& next);
  void receive_copy(inbound_flow& flow, incoming_packet& next, std::size_t index,
                    std::uint64_t number);
  void on_attachment(inbound_flow& flow, incoming_packet& whole);
  void draw(process_id peer, const incoming_packet& next, const message_kinds::kind* kind);
  void deliver_ready(inbound_flow& flow);
  void deliver(inbound_flow& flow, incoming_packet& next);
  void deliver_message(process_id peer, incoming_packet& next, credit_token token);
  void deliver_exit(process_id peer, incoming_packet& next);
  void reject(process_id peer, incoming_packet& next, const fault& why);
  void signal_pending_exit(proxy& actor);
  void abandon(inbound_flow& flow);

  remote_context& context_;
  node_context& node_;
  message_router& router_;
  warning_log& log_;
  courier_peers& peers_;
  letter_log& letters_;
  attachment_exchange& attachments_;
  open_requests& requests_;
  exports& exports_;
  imports& imports_;
  outgoing& outgoing_;
  service_dispatcher& services_;
  packet_decoder decoder_;
  consumption_tracker consumption_;
  /// Whether the actor system has Tutti's clock, which cancels a timeout cheaply.
  const bool cancels_timeouts_;
  std::map<std::pair<process_id, caf::actor_id>, inbound_flow::pointer> flows_;
  inbound_flow* last_used_ = nullptr;
  std::uint64_t delivered_ = 0;
};

} // namespace tutti::detail
