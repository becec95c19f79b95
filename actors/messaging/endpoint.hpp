#pragma once

#include "actors/core/pinned_actor.hpp"
#include "actors/messaging/active/active_sender.hpp"
#include "actors/messaging/endpoint_quiesce.hpp"
#include "actors/messaging/endpoint_table.hpp"
#include "actors/messaging/letters/letter_sender.hpp"
#include "actors/messaging/recall_queue.hpp"
#include "actors/messaging/rendezvous/rendezvous_receiver.hpp"
#include "actors/messaging/send_queue.hpp"

namespace tutti::detail {

/// How often to check whether the kernel has finished a peer's copy into our memory.
inline constexpr duration copy_poll_interval = std::chrono::milliseconds{1};

inline fault protocol_broken() {
  return {errc::protocol_error, "peer broke the protocol"};
}

inline fault protocol_broken(const std::string& how) {
  return {errc::protocol_error, "peer broke the protocol: " + how};
}

inline fault protocol_broken(const frame_header& culprit) {
  return protocol_broken("a frame of kind " + std::to_string(culprit.kind) +
                         " is malformed, over a limit or out of turn");
}

/// The actor for one peer. Everything to and from that peer passes its mailbox. It owns the channel
/// and runs the point-to-point protocols; other frames go to the table's frame handlers.
///
/// A send goes from `message_router` through `handle(start)`, `send_queue::start` and
/// `frame_writer::send` to the channel. The peer's channel calls `on_frame`, from where the frame
/// passes this actor's mailbox and then the receive pool's.
///
/// `channel_sink` is the first base, so that `on_frame` needs no thunk on a page of its own.
class endpoint final : channel_sink, public pinned<endpoint> {
public:
  // From the poller.
  struct connected {
    std::unique_ptr<channel> link;
  };
  struct arrived {
    frame incoming;
  };
  /// An eager message on its way to the pool. Its channel waits for the handler.
  struct passing {
    const frame& incoming;
  };
  struct sent {
    std::uint64_t count;
  };
  struct room {};
  struct landed {
    region_key key;
    std::size_t size;
  };
  struct hung_up {
    std::string cause;
  };
  struct timed_out {};
  struct loans_due {};
  /// Continues work that was cut short to keep a step brief.
  struct resume {};

  /// From the router.
  struct attempted {
    send_attempt& attempt;
  };

  // From the pool.
  struct matched {
    operation& op;
    request_to_send message;
  };
  struct retracted {
    std::uint64_t id;
    bool revoked;
  };
  /// Only for the endpoint of this process itself. It answers with `receive_pool::wildcards_due`.
  struct ask_looped_back {};
  /// A control frame for the peer.
  struct send_control {
    frame_header header;
    std::optional<std::uint64_t> body;
  };

  /// From the courier, a window or a remote window.
  struct send_letter {
    std::unique_ptr<letter> next;
  };

  // From the membership actor.
  struct update {
    std::string bytes;
    frame_kind kind = frame_kind::update;
    /// If not, it leaves with the next frame.
    bool urgent = true;
  };
  /// The peer is gone, and can write to our memory no more.
  struct lost {
    fault why;
  };
  /// The peer was declared dead, but may only be frozen, and so may wake up.
  struct declared_dead {
    fault why;
  };
  /// A dial has failed, and will be tried again.
  struct refused {};
  struct pause {};
  /// Asks for one `peer_observer::on_sign_of_life`, when anything next comes from the peer.
  struct watch {
    std::uint64_t serial;
  };
  /// Asks for a `peer_observer::on_unsent`.
  struct ask_unsent {};

  /// From a communicator: `revoke_transfers`.
  struct revoked {
    context_id ours;
    context_id theirs;
  };

  /// Ends the connection without the peer's consent.
  struct force_close {
    fault why;
  };

  endpoint(node_context& node, endpoint_table& table, receive_pool& pool, process_id peer);

  void connect(std::unique_ptr<channel> link);

  // -- For the extension, and the messages that carry its work -----------------------------------

  /// Makes the extension on first use. An endpoint has only one, so every call names the same type.
  template <class Extension>
  Extension& extension() {
    if (!extension_) [[unlikely]]
      extension_ = std::make_unique<Extension>(writer_, loop(), next_slice_);
    return static_cast<Extension&>(*extension_);
  }

  bool starts_transfers() const { return !refusal_ && !quiesce_.under_way(); }

  /// Drops the newest letter whose header `is_it`, unless a part of it has gone.
  void take_back(function_ref<bool(const frame_header&)> is_it) { letters_.take_back(is_it); }

  /// Sends what can be sent, and advances a quiesce or a close. Call it after every event that may
  /// have unblocked or finished something.
  void make_progress();

  /// Adds what a user's small message passes through, either way.
  void list_working_set(working_set& out) const;

  // -- The mailbox --------------------------------------------------------------------------------

  void run() override;
  void accept_and_run(operation& op);

  /// Leaves the attempt as it is unless the actor is idle.
  void try_at_once(send_attempt& attempt) { post_if_idle<attempted>(attempt); }

  void handle(start& message);
  void handle(attempted& message);
  void handle(interrupted& message);
  void handle(stop& message);
  void handle(connected& message);
  void handle(arrived& message);
  void handle(passing& message) { eager_received_.add(message.incoming.payload().size()); }
  void handle(sent& message);
  void handle(room& message);
  void handle(landed& message);
  void handle(hung_up& message);
  void handle(timed_out& message);
  void handle(loans_due& message);
  void handle(update& message);
  void handle(lost& message);
  void handle(declared_dead& message);
  void handle(refused& message);
  void handle(pause& message);
  void handle(resume& message);
  void handle(matched& message);
  void handle(retracted& message);
  void handle(ask_looped_back& message);
  void handle(revoked& message);
  void handle(send_control& message);
  void handle(send_letter& message);
  void handle(watch& message);
  void handle(ask_unsent&) { table_.notify(&peer_observer::on_unsent, peer_, !all_sent()); }
  void handle(force_close& message);

private:
  enum class phase : std::uint8_t {
    open,
    stopping,     ///< Takes no new sends.
    closing,      ///< Has sent `closing`, and so starts no new transfers either.
    said_goodbye, ///< Waits for the peer to hang up.
    aborting,     ///< Has failed its operations, and waits for the peer's copies into our memory.
    lingering,    ///< The same, but stays connected, so that the peer can read of its own death.
    ended,
  };

  void on_frame(frame&& incoming) override;
  void on_sent(std::uint64_t count) override { post<sent>(count); }
  void on_room() override { post<room>(); }
  void on_landed(region_key key, std::size_t size) override { post<landed>(key, size); }
  void on_closed(std::string cause) override { post<hung_up>(std::move(cause)); }
  void report(state_report& out) const override;
  void list_pending(pending_list& out) override;

  send_queue& queue_of(traffic traffic_class) {
    return queues_[static_cast<std::size_t>(traffic_class)];
  }
  void start_other(operation& op);
  operation* await_sent(const send_attempt& taken);
  std::uint64_t frames_received() const { return eager_received_.messages + other_frames_; }
  bool takes_fast_path(const frame_header& header) const;
  void receive_slow(frame& incoming);
  void on_other_frame(frame& incoming);
  void note_sign_of_life();
  bool dispatch(const frame& incoming);
  void review_loans_later();
  void send_member_records();
  void on_peer_closing();
  void on_goodbye(std::uint64_t eager_received);
  void pump();
  bool extension_idle() const { return !extension_ || extension_->idle(); }
  bool has_channel() const { return table_.has_channel(peer_); }
  bool all_sent() const { return flushes_.empty() && letters_.idle() && extension_idle(); }
  bool aborted() const { return phase_ == phase::aborting || phase_ == phase::lingering; }
  void stop_lingering();
  void advance_close();
  void fail_unsent(const fault& why);
  void abort_connection(const fault& why);
  void close_for_quiesce();
  void fail_operations(const fault& why, bool flushed);
  void end(const fault& why, bool flushed = false);
  std::uint64_t total(std::uint64_t (send_queue::*counter)() const) const;

  node_context& node_;
  endpoint_table& table_;
  receive_pool& pool_;
  process_id peer_;
  /// Eager frames of the traffic classes below this take the fast path. It is 0 while the node is
  /// traced or the peer is watched, so the fast path needs no test for either.
  std::uint8_t fast_classes_ = traffic_classes;
  phase phase_ = phase::open;
  bool had_channel_ = false;
  /// Why no new send is taken. The first reason is kept.
  std::optional<fault> refusal_;
  std::unique_ptr<channel> channel_;
  frame_writer writer_;
  flush_tracker flushes_{writer_, [this] { return total(&send_queue::eager_sent); }};
  rendezvous_sender rendezvous_out_{writer_, flushes_, table_.rendezvous_sends};
  rendezvous_receiver rendezvous_in_{writer_};
  active_sender actives_;
  letter_sender letters_{writer_};
  std::array<send_queue, traffic_classes> queues_;
  deferred_task next_slice_{[this] { post<resume>(); }};
  timer copy_poll_{[this] { post<resume>(); }};
  endpoint_quiesce quiesce_;
  /// Set once the peer has been declared dead.
  std::optional<fault> death_;
  timer timeout_{[this] { post<timed_out>(); }};
  timer loan_review_{[this] { post<loans_due>(); }};
  /// How many reviews in a row have found the user's sends over budget, at which count of them.
  int stalled_reviews_ = 0;
  std::uint64_t sent_at_review_ = 0;
  /// The serial of a `watch` that has not been answered.
  std::optional<std::uint64_t> watch_;
  /// Which queue `pump` serves first.
  unsigned first_queue_ = 0;
  message_counter eager_received_;
  std::uint64_t other_frames_ = 0;
  message_counter others_received_;
  message_counter untagged_sent_;
  recall_queue recalls_{writer_};
  std::unique_ptr<endpoint_extension> extension_;
};

} // namespace tutti::detail
