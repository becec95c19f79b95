#pragma once

#include "actors/remote/attachment_exchange.hpp"
#include "actors/remote/exports.hpp"
#include "actors/remote/imports.hpp"
#include "actors/remote/letter_log.hpp"
#include "actors/remote/open_requests.hpp"

namespace tutti::detail {

/// Sends packets. Each remote actor has a window: what does not fit waits in its proxy's backlog,
/// until credit says that earlier messages have been consumed or skipped.
///
/// An urgent message passes the backlog. One that needs no credit, such as a response, takes the
/// backlog along instead: it must not overtake, and the receiver may consume nothing until it has
/// come. The budget covers what is in the mailbox too, so that stays bounded.
///
/// It needs the progress lock.
class outgoing {
public:
  outgoing(remote_context& context, node_context& node, courier_peers& peers, letter_log& log,
           attachment_exchange& attachments, open_requests& requests, exports& exported,
           imports& imported)
      : context_(context), node_(node), peers_(peers), log_(log), attachments_(attachments),
        requests_(requests), exports_(exported), imports_(imported) {}

  // -- Also in the courier's handlers -------------------------------------------------------------

  void accept(std::unique_ptr<packet> next);
  void await_room(operation& op, proxy& to);

  /// For a packet that could not be encoded, but may have left actors in CAF's registry.
  void discard(std::unique_ptr<packet> failed);

  // -- Only in callbacks --------------------------------------------------------------------------

  /// Sends a message of the courier's own. Returns why it could not.
  std::optional<fault> send_internal(process_id peer, letter_kind kind, std::uint64_t word,
                                     const caf::message& contents);

  void on_credit(proxy& from, std::uint64_t consumed, std::uint64_t set_aside);
  void send_backlog(proxy& to);

  /// Tells the holders of a local actor of its exit. Returns false if `exports` does not track it.
  bool on_local_exit(caf::actor_id id, const caf::error& reason);
  void announce_exit(caf::actor_id id, process_id peer);

  /// Fails what waits for a remote actor, and all that is sent to it later.
  void end_flow(proxy& to, const fault& why);

  /// `end_flow`, and fires the monitors and links of the proxy.
  void terminate(proxy& actor, const fault& why, caf::error reason);

  std::uint64_t sent() const { return sent_; }
  std::uint64_t backlogged() const { return backlogged_; }
  std::uint64_t waiting() const { return waiting_; }

private:
  void resolve(packet& next);
  void enter_backlog(proxy& to, std::unique_ptr<packet> next);
  std::unique_ptr<packet> leave_backlog(proxy& to);
  void transmit(process_id peer, std::unique_ptr<packet> next);
  void transmit_full(process_id peer, packet& next);
  void track_request(const packet& next, process_id peer, const std::string& types);
  void draw(process_id peer, const packet& next, const message_kinds::kind* kind);
  void add_reference(const actor_ptr& actor, process_id peer);
  void announce_exit_later(caf::actor_id id, process_id peer);
  void release_later(std::unique_ptr<packet::extras> more);
  void drop(std::unique_ptr<packet> undeliverable);
  void answer_waiters(proxy& at);

  remote_context& context_;
  node_context& node_;
  courier_peers& peers_;
  letter_log& log_;
  attachment_exchange& attachments_;
  open_requests& requests_;
  exports& exports_;
  imports& imports_;
  std::uint64_t sent_ = 0;
  std::uint64_t backlogged_ = 0;
  std::uint64_t waiting_ = 0;
};

} // namespace tutti::detail
