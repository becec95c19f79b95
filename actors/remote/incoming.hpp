#pragma once

#include "actors/caf/mailbox_watch.hpp"
#include "actors/remote/opener.hpp"

#include <map>

namespace tutti::detail {

class mail_room;
class proxy;

/// Takes packets to the mailboxes of their receivers, and returns credit as they are consumed.
/// Those from one peer to one actor keep their order, also while one waits for its attachments.
/// All of it runs in errands, since deserialising is users' code.
class incoming {
public:
  explicit incoming(mail_room& room);
  ~incoming();

  void on_packet(process_id peer, std::unique_ptr<letter> raw);

  /// The peer wants to hear when all that it has sent so far is consumed.
  void settle(process_id peer, caf::actor_id id);
  /// Whether messages from that peer to that actor wait for their attachments.
  bool holds_any(process_id peer, caf::actor_id id) const;

  void on_forget(process_id peer, caf::actor_id id);
  void on_peer_gone(process_id peer);
  void close();

  std::uint64_t delivered() const { return delivered_; }

private:
  class intake;
  class attachment;
  using intake_ref = boost::intrusive_ptr<intake>;

  intake& intake_for(process_id peer, caf::actor_id id);
  bool resolve(process_id peer, arrival& next);
  proxy* remote_sender(const arrival& next) const;
  void await_attachments(intake& flow, arrival& next);
  void deliver_ready(intake& flow);
  void deliver(intake& flow, arrival& next);
  void deliver_message(process_id peer, arrival& next, receipt proof);
  void deliver_exit(process_id peer, arrival& next);
  void reject(process_id peer, arrival& next, const fault& why);
  void bury_if_due(proxy& actor);
  void return_credit(intake& flow);
  void abandon(intake& flow);

  mail_room& room_;
  opener opener_;
  mailbox_watch mailboxes_;
  std::map<std::pair<process_id, caf::actor_id>, intake_ref> intakes_;
  intake* last_used_ = nullptr;
  std::uint64_t delivered_ = 0;
};

} // namespace tutti::detail
