#pragma once

#include "actors/remote/buffer_service.hpp"
#include "actors/remote/courier.hpp"
#include "actors/remote/incoming.hpp"
#include "actors/remote/membership_subscribers.hpp"
#include "actors/remote/remote_extension.hpp"

namespace tutti::detail {

/// Builds the courier's parts, and passes each event to those that it concerns. No part knows this
/// class, and each uses only parts that are declared before it. It needs the progress lock.
///
/// Users' code in a callback may send, and then the courier's handlers run inside that callback. So
/// handlers only add to the tables, and never touch the groups or the inbound flows.
class remote_state {
public:
  remote_state(node_context& node, endpoint_table& endpoints, message_router& router,
               courier& owner);
  ~remote_state() { context_->close(); }

  // -- For the public calls, on any thread --------------------------------------------------------

  static remote_state& of(const courier& owner) { return *owner.state_; }

  remote_context& context() { return *context_; }
  warning_log& log() { return log_; }
  outgoing& sending() { return outgoing_; }
  name_service& names() { return names_; }
  group_service& groups() { return groups_; }
  buffer_service& buffers() { return buffers_; }
  membership_subscribers& subscribers() { return subscribers_; }

  /// Keeps a service until it is retracted, or has been closed with the node.
  void extend(std::shared_ptr<remote_extension> with);
  void retract(std::shared_ptr<remote_extension> ended);

  /// Undoes what serialising these handles has done, for a message that is not sent.
  void forget_handles(std::vector<actor_key> handles);

  // -- For the courier's handlers -----------------------------------------------------------------

  /// Lists the request of a promise, and fails it when the node stops.
  void add_promised(courier_call& op) { promised_.push_back(op); }

  void on_frame(process_id peer, const frame& received);
  void report(state_report& out) const;
  void count_parts(statistics_query& out) const;
  void list_pending(pending_list& out) const;

  /// Whether the stop waits for peers to take shared buffers.
  bool awaits_peers() const { return attachments_.is_awaited(); }

  /// Sends all that waits, ends all that depends on other processes, and lets the node stop.
  void close_soon();

  // -- Only in callbacks --------------------------------------------------------------------------

  void on_peer_gone(process_id peer, const fault& why);
  void on_change(const membership_change& change, std::uint64_t serial);

private:
  struct letter_callback;

  void on_letter(process_id peer, std::unique_ptr<letter> next);
  bool on_control_letter(process_id peer, const letter& control);
  void on_bundle(process_id peer, const letter& bundle);
  bool on_credit(process_id peer, const letter& control);
  bool on_named(process_id peer, const letter& control);
  bool on_delegated(process_id peer, const letter& control);
  void on_local_exit(caf::actor_id id, const caf::error& reason);
  void fail_requests_at(process_id peer, const fault& why);
  void send_the_rest();
  void close_when_buffers_are_taken();
  void close();

  node_context& node_;
  std::shared_ptr<remote_context> context_;
  warning_log log_;
  membership_subscribers subscribers_;
  courier_peers peers_;
  letter_log letters_;
  buffer_service buffers_;
  attachment_exchange attachments_;
  open_requests requests_;
  exports exports_;
  imports imports_;
  outgoing outgoing_;
  service_sender service_sender_;
  name_service names_;
  group_service groups_;
  service_dispatcher services_;
  incoming incoming_;
  linked_list<operation> promised_;
  std::list<std::shared_ptr<remote_extension>> extensions_;
  enum class phase : std::uint8_t { open, closing_extensions, sending } phase_ = phase::open;
  timer extension_limit_{[this] { send_the_rest(); }};
};

/// Why `actor` cannot be given a name, a group or a topic here, if it cannot.
std::optional<fault> cannot_offer(const remote_context& context, const actor_ptr& actor);

} // namespace tutti::detail
