#pragma once

#include "actors/core/pinned_actor.hpp"
#include "actors/messaging/active_sender.hpp"
#include "actors/messaging/bulk_receiver.hpp"
#include "actors/messaging/endpoint_quiesce.hpp"
#include "actors/messaging/endpoint_table.hpp"
#include "actors/messaging/letter_sender.hpp"
#include "actors/messaging/recalls.hpp"
#include "actors/messaging/send_flow.hpp"

namespace tutti::detail {

/// How long to wait before looking again whether the kernel has finished a peer's copy.
inline constexpr duration time_for_a_copy = std::chrono::milliseconds{1};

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

/// The actor for one peer. Everything to and from that peer passes its mailbox. It owns the
/// channel and runs the point-to-point protocols; other frames go to the table's frame handlers.
class endpoint final : public pinned<endpoint>, channel_sink {
public:
  // From the poller.
  struct connected {
    std::unique_ptr<channel> line;
  };
  struct arrived {
    frame lease;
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
  struct waited {};
  /// The next slice of work that was cut short.
  struct resume {};

  // From the pool.
  struct matched {
    operation& op;
    request_to_send message;
  };
  struct retracted {
    std::uint64_t id;
    bool revoked;
  };
  /// A control frame for the peer.
  struct tell {
    frame_header header;
    std::optional<std::uint64_t> body;
  };

  /// From the courier, a window or a view.
  struct mail {
    std::unique_ptr<letter> next;
  };

  // From the membership actor.
  struct news {
    std::string bytes;
    frame_kind kind = frame_kind::news;
  };
  /// The peer is gone, and can write to our memory no more.
  struct lost {
    fault why;
  };
  /// The peer was declared dead, but may yet wake up.
  struct condemned {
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
  struct given_up {
    fault why;
  };

  endpoint(node_context& node, endpoint_table& table, receive_pool& pool, process_id peer);

  void connect(std::unique_ptr<channel> line);

  /// For the endpoint to this process itself: whether all has come that can come without a receive.
  bool has_looped_back() const {
    return wire_.open() && wire_.frames_sent() == frames_received() && !next_slice_.is_linked();
  }

  // -- For the extension, and the messages that carry its work
  // --------------------------------------

  /// Makes the extension on first use. An endpoint has only one, so every call names the same type.
  template <class Extension>
  Extension& extension() {
    if (!extension_) [[unlikely]]
      extension_ = std::make_unique<Extension>(wire_, loop(), next_slice_);
    return static_cast<Extension&>(*extension_);
  }

  bool starts_transfers() const { return !refusal_ && !break_.under_way(); }

  /// Drops the newest letter whose header `is_it`, unless a part of it has gone.
  void take_back(function_ref<bool(const frame_header&)> is_it) { letters_.take_back(is_it); }

  /// Follows every event that may have unblocked or finished something.
  void carry_on();

  // -- The mailbox --------------------------------------------------------------------------------

  void run() override;
  void accept_and_run(operation& op);

  void handle(start& message);
  void handle(interrupted& message);
  void handle(stop& message);
  void handle(connected& message);
  void handle(arrived& message);
  void handle(sent& message);
  void handle(room& message);
  void handle(landed& message);
  void handle(hung_up& message);
  void handle(waited& message);
  void handle(news& message);
  void handle(lost& message);
  void handle(condemned& message);
  void handle(refused& message);
  void handle(pause& message);
  void handle(resume& message);
  void handle(matched& message);
  void handle(retracted& message);
  void handle(revoked& message);
  void handle(tell& message);
  void handle(mail& message);
  void handle(watch& message);
  void handle(ask_unsent& message);
  void handle(given_up& message);

private:
  enum class phase : std::uint8_t {
    open,
    stopping,     ///< Takes no new sends.
    closing,      ///< Has told the peer, and so starts no new transfers either.
    said_goodbye, ///< Waits for the peer to hang up.
    giving_up,    ///< Waits only for the peer's copies into our memory, or lingers.
    ended,
  };

  void on_frame(frame&& lease) override { post<arrived>(std::move(lease)); }
  void on_sent(std::uint64_t count) override { post<sent>(count); }
  void on_room() override { post<room>(); }
  void on_landed(region_key key, std::size_t size) override { post<landed>(key, size); }
  void on_closed(std::string cause) override { post<hung_up>(std::move(cause)); }
  void report(state_report& out) const override;
  void list_pending(pending_list& out) override;

  send_flow& flow(traffic lane) { return flows_[static_cast<std::size_t>(lane)]; }
  void start_other(operation& op);
  std::uint64_t frames_received() const { return eager_received_.messages + other_frames_; }
  void receive_slow(frame& lease);
  void on_other_frame(frame& lease);
  void note_sign_of_life();
  bool dispatch(const frame& lease);
  void tell_all_news();
  void on_peer_closing();
  void on_goodbye(std::uint64_t eager_received);
  void pump();
  bool extension_idle() const { return !extension_ || extension_->idle(); }
  bool has_line() const { return table_.has_channel(peer_); }
  bool all_sent() const { return book_.empty() && letters_.idle() && extension_idle(); }
  void wind_down();
  void fail_unsent(const fault& why);
  void give_up(const fault& why);
  void part();
  void write_off(const fault& why, bool flushed);
  void end(const fault& why, bool flushed = false);
  std::uint64_t total(std::uint64_t (send_flow::*counter)() const) const;

  node_context& node_;
  endpoint_table& table_;
  receive_pool& pool_;
  process_id peer_;
  /// 0 while the node is traced or the peer is watched. Every frame then takes the slow path, so
  /// the fast path needs no test for either.
  std::uint8_t quick_lanes_ = traffic_classes;
  phase phase_ = phase::open;
  bool had_line_ = false;
  bool written_off_ = false;
  /// The line stays open, so that a peer that wakes up can read that it was declared dead.
  bool lingers_ = false;
  /// Why no new send is taken. The first reason is kept.
  std::optional<fault> refusal_;
  std::unique_ptr<channel> line_;
  outbox wire_;
  flush_tracker book_{wire_};
  bulk_sender bulk_out_{wire_, book_};
  bulk_receiver bulk_in_{wire_};
  active_sender actives_;
  letter_sender letters_{wire_};
  std::array<send_flow, traffic_classes> flows_;
  deferred_task next_slice_{[this] { post<resume>(); }};
  timer next_look_{[this] { post<resume>(); }};
  endpoint_quiesce break_;
  std::optional<fault> verdict_;
  timer patience_{[this] { post<waited>(); }};
  /// The serial of a `watch` that has not been answered.
  std::optional<std::uint64_t> watch_;
  unsigned turn_ = 0;
  message_tally eager_received_;
  std::uint64_t other_frames_ = 0;
  message_tally others_received_;
  message_tally untagged_sent_;
  recalls recalls_{wire_};
  std::unique_ptr<endpoint_extension> extension_;
};

} // namespace tutti::detail
