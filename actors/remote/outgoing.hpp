#pragma once

#include "actors/remote/proxy.hpp"

namespace tutti::detail {

class mail_room;

/// Sends packets. Each remote actor has a window: what does not fit waits in its proxy's backlog,
/// until credit says that earlier messages have been consumed.
///
/// An urgent message passes the backlog. One that needs no credit, such as a response, takes the
/// backlog along instead: it must not overtake, and the receiver may consume nothing until it has
/// come. The budget covers what is in the mailbox too, so that stays bounded.
class outgoing {
public:
  explicit outgoing(mail_room& room) : room_(room) {}

  // -- Any thread ---------------------------------------------------------------------------------

  static void submit(post_office& office, std::unique_ptr<packet> next);

  /// For a packet that could not be filled, but has entered actors in CAF's registry.
  static void discard(post_office& office, std::unique_ptr<packet> spoilt);

  // -- Also in the courier's handlers -------------------------------------------------------------

  void accept(std::unique_ptr<packet> next);
  void await_room(operation& op, proxy& to);

  // -- Only in errands ----------------------------------------------------------------------------

  /// Sends a message of the courier's own. Returns why it could not.
  std::optional<fault> send_own(process_id peer, letter_kind kind, std::uint64_t word,
                                const caf::message& contents);

  void on_credit(proxy& from, std::uint64_t consumed);
  void send_backlog(proxy& to);

  /// For a proxy that has ended.
  void fail_waiting(proxy& at);

  std::uint64_t sent() const { return sent_; }
  std::uint64_t backlogged() const { return backlogged_; }
  std::uint64_t waiting() const { return waiting_; }

private:
  void resolve(packet& next);
  void enter_backlog(proxy& to, std::unique_ptr<packet> next);
  std::unique_ptr<packet> leave_backlog(proxy& to);
  void transmit(process_id peer, std::unique_ptr<packet> next);
  void transmit_full(process_id peer, packet& next);
  void track_request(const packet& next, process_id peer);
  void lend(const actor_ptr& actor, process_id peer);
  void send_attachment(process_id peer, buffer data);
  void let_go(std::unique_ptr<packet::extras> more);
  void drop(std::unique_ptr<packet> undeliverable);
  void answer_waiters(proxy& at);

  mail_room& room_;
  std::uint64_t sent_ = 0;
  std::uint64_t backlogged_ = 0;
  std::uint64_t waiting_ = 0;
};

} // namespace tutti::detail
