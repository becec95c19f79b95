#pragma once

#include "actors/core/pinned_actor.hpp"
#include "actors/messaging/active/active_dispatcher.hpp"
#include "actors/messaging/wildcard_watch.hpp"
#include "runtime/progress/memory_reserve.hpp"

namespace tutti::detail {

/// The actor that all of a poller's receives and incoming messages go to. It always takes what the
/// endpoints bring: senders are held back by credit, never by a channel that is left unread.
///
/// An eager message goes from `handle(passing)` to `match_queue::on_eager`, which copies it from
/// the channel's ring into the user's buffer.
class receive_pool final : public pinned<receive_pool> {
public:
  struct arrived {
    frame incoming;
    process_id peer;
  };
  // The senders of these two wait for the handler.
  struct passing {
    const frame& incoming;
    process_id peer;
  };
  struct peeked {
    envelope filter;
    peek_result& answer;
  };
  struct peer_gone {
    fault why;
    process_id peer;
  };
  struct handler_changed {
    handler_id id;
    active_dispatcher::shared_handler handler;
  };
  // `message_router` says what these four mean.
  struct opened {
    context_id context;
    std::vector<process_id> senders;
  };
  struct members_lost {};
  struct closed {
    context_id context;
    traffic traffic_class;
  };
  struct revoked {
    context_id context;
  };
  /// From the pool to itself, behind a batch of active messages.
  struct acknowledge {};
  /// Leads to `wildcard_watch::sweep`.
  struct wildcards_due {
    bool own_sends_arrived;
  };

  receive_pool(node_context& node, endpoint_table& endpoints);

  void run() override;
  void accept_and_run(operation& op);

  /// An idle pool handles the eager message at once. Otherwise the frame is moved to its mailbox.
  void take_and_run(frame& incoming, process_id peer) {
    if (!post_if_idle<passing>(incoming, peer)) [[unlikely]]
      post<arrived>(std::move(incoming), peer);
  }

  /// Leaves `answer` as it is unless the actor is idle.
  void peek(envelope filter, peek_result& answer) { post_if_idle<peeked>(filter, answer); }

  /// Adds what a user's message from `peer` passes through.
  void list_working_set(working_set& out, process_id peer) const;

  void handle(start& message);
  void handle(interrupted& message);
  void handle(stop& message);
  void handle(arrived& message) { on_frame(message.peer, message.incoming); }
  void handle(passing& message) { on_frame(message.peer, message.incoming); }
  void handle(peeked& message) {
    if (!stopped_)
      message.answer = queue(traffic::user).peek(message.filter);
  }
  void handle(peer_gone& message);
  void handle(handler_changed& message);
  void handle(acknowledge&) { send_acknowledgement(); }
  void handle(opened& message) { watch_.open(message.context, std::move(message.senders)); }
  void handle(members_lost&) { watch_.on_losses(); }
  void handle(wildcards_due& message) { watch_.sweep(message.own_sends_arrived); }
  void handle(closed& message);
  void handle(revoked& message) { queue(traffic::user).revoke(message.context); }

private:
  /// The last active message that found its handler, while its sender has not been told.
  struct unacknowledged {
    process_id peer;
    std::uint64_t number;
  };

  match_queue& queue(traffic traffic_class) {
    return queues_[static_cast<std::size_t>(traffic_class)];
  }
  void start_other(operation& op);
  void on_frame(process_id peer, const frame& incoming);
  bool on_other(process_id peer, const frame& incoming);
  void reject_frame(process_id peer, const frame_header& culprit);
  void on_active(process_id peer, const frame& incoming);
  void answer_active(process_id sender, const frame_header& header);
  void send_acknowledgement();
  void keep_reserve();
  void check_own_sends();
  void report(state_report& out) const override;
  void list_pending(pending_list& out) override { queue(traffic::user).list_pending(out); }

  node_context& node_;
  endpoint_table& endpoints_;
  bool stopped_ = false;
  std::map<process_id, fault> gone_;
  overflow_slabs store_;
  std::array<match_queue, traffic_classes> queues_;
  active_dispatcher handlers_;
  std::optional<unacknowledged> unacknowledged_;
  /// The peer and the error of the last probe that was cancelled.
  std::optional<std::pair<process_id, error>> cancelled_probe_;
  /// The pool keeps the reserve for all actors, since it has promised memory to every peer.
  memory_reserve reserve_;
  timer next_refill_{[this] { keep_reserve(); }};
  wildcard_watch watch_{node_, endpoints_, queue(traffic::user), gone_,
                        [this] { check_own_sends(); }};
};

} // namespace tutti::detail
