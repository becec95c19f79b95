#pragma once

#include "caf/mailbox_watch.hpp"
#include "remote/opener.hpp"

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

  void on_packet(slot peer, std::unique_ptr<letter> raw);

  /// The peer wants to hear when all that it has sent so far is consumed.
  void settle(slot peer, caf::actor_id id);
  void on_forget(slot peer, caf::actor_id id);
  void on_peer_gone(slot peer);
  void close();

  std::uint64_t delivered() const { return delivered_; }

private:
  class intake;
  class attachment;
  using intake_ref = boost::intrusive_ptr<intake>;

  intake& intake_for(slot peer, caf::actor_id id);
  bool resolve(slot peer, arrival& next);
  proxy* remote_sender(const arrival& next) const;
  void await_attachments(intake& flow, arrival& next);
  void deliver_ready(intake& flow);
  void deliver(intake& flow, arrival& next);
  void deliver_message(slot peer, arrival& next, receipt proof);
  void deliver_exit(slot peer, arrival& next);
  void reject(slot peer, arrival& next, const fault& why);
  void bury_if_due(proxy& actor);
  void return_credit(intake& flow);
  void abandon(intake& flow);

  mail_room& room_;
  opener opener_;
  mailbox_watch mailboxes_;
  std::map<std::pair<slot, caf::actor_id>, intake_ref> intakes_;
  intake* last_used_ = nullptr;
  std::uint64_t delivered_ = 0;
};

} // namespace tutti::detail
