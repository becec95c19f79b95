#pragma once

#include "actors/core/node_context.hpp"

#include <tutti/node.hpp>

namespace tutti::detail {

class endpoint_table;
class receive_pool;
struct send_attempt;

/// The way into point-to-point messaging. It posts a send to the peer's endpoint and a receive to
/// the pool, and tells both when a communicator's context opens or closes.
class message_router final : operation_owner {
public:
  message_router(node_context& node, endpoint_table& endpoints, receive_pool& pool);

  // -- Any thread ---------------------------------------------------------------------------------

  node_context& node() const { return node_; }

  /// Posts a user's message operation, made with `new`, unless it has ended already.
  request_base start(operation* op, deadline limit) {
    if (!limit.never()) [[unlikely]]
      op->more().limit = limit;
    submit(*op);
    return request_base{op};
  }

  /// Makes a `send_attempt` for a user's message. The request is empty if that was not taken.
  request_base try_send(context_id context, process_id peer, std::uint64_t tag, std::uint64_t word,
                        std::span<std::byte> data);

  /// Looks for a user's message, and if there is none, polls and looks again.
  peek_result peek(envelope filter);

  void set_handler(handler_id id, active_handler handler);

  /// Says which other processes can send users' messages to `context`. Once they have all gone, its
  /// receives from any rank fail. With no `senders`, those receives stay posted.
  void open_context(context_id context, std::vector<process_id> senders);

  // -- With the progress lock; these only post ----------------------------------------------------

  /// Posts a message operation for an actor of this node, even while the node is stopping.
  void route(operation& op);

  /// The same for an attempt, which an idle endpoint handles before this returns.
  void route(send_attempt& attempt);

  /// The same for a receive from one peer, which an idle pool handles before this returns.
  void route_receive(operation& op);

  /// The directory shows more processes as having left or died.
  void note_lost_members();

  /// Messages that no posted receive takes are dropped, now and later, and their credit goes back.
  void close_context(context_id context, traffic traffic_class);

  /// Does the same for users' messages, and also fails their receives until the context is closed.
  void revoke_context(context_id context);

  /// Fails users' sends to the context `theirs` of `peer`, and its transfers to `ours`.
  void revoke_transfers(process_id peer, context_id ours, context_id theirs);

private:
  void submit(operation& op);
  static void admit_later(void* subject);
  void list_working_set(working_set& out) const;

  // The router owns an operation only while that waits for the progress lock.
  void accept(operation& op) override;
  void interrupt(operation_ref, interruption) override {}

  node_context& node_;
  driver& threads_;
  endpoint_table& endpoints_;
  receive_pool& pool_;
  /// The peer that the program has last sent to.
  process_id last_peer_ = stranger;
};

} // namespace tutti::detail
