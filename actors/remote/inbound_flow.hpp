#pragma once

#include "actors/caf/consumption_tracker.hpp"
#include "actors/remote/packet_decoder.hpp"

namespace tutti::detail {

/// The receiving end of one peer's messages to one actor. It returns credit as they are consumed,
/// and its totals are in units of that. It runs in callbacks.
///
/// An actor may skip messages until a later one comes, so skipped ones must not fill the window.
/// When that is full, the flow finds out how far the actor has read, and tells the sender.
class inbound_flow final : public consumption_counter {
public:
  using pointer = boost::intrusive_ptr<inbound_flow>;

  inbound_flow(remote_context& context, courier_peers& peers, consumption_tracker& mailboxes,
               process_id from, caf::actor_id to);

  void note_arrived(std::uint64_t cost) { arrived_ += cost; }

  /// Call it once the message is in the mailbox of `actor`, or has been dropped.
  void note_delivered(const actor_ptr& actor, std::uint64_t cost) {
    delivered_ += cost;
    if (window_is_full()) [[unlikely]]
      probe(actor);
  }

  /// The peer wants credit as soon as all that it has sent so far is consumed.
  void request_credit();

  bool is_open() const { return open_; }
  void close();

  const process_id peer;
  const caf::actor_id id;
  /// Packets that are held back, since the first of them waits for its attachments.
  owning_list<incoming_packet> held;

private:
  class probe_counter;

  bool window_is_full() const { return delivered_ - std::max(read_, credited_) >= window_; }

  void on_threshold() override;
  void return_credit();
  void send_credit(std::uint64_t consumed);
  void probe(const actor_ptr& actor);
  void check_blocking_actor();
  void on_read(std::uint64_t total);

  std::shared_ptr<remote_context> context_;
  courier_peers& peers_;
  consumption_tracker& mailboxes_;
  const std::uint64_t window_;
  const std::uint64_t batch_;
  bool open_ = true;

  std::uint64_t arrived_ = 0;
  std::uint64_t delivered_ = 0;
  /// So much the actor is known to have consumed or skipped.
  std::uint64_t read_ = 0;
  std::uint64_t credited_ = 0;
  /// Credit also goes back when this total is consumed, even if that is less than a batch.
  std::uint64_t report_at_ = 0;

  /// The actor, while a probe is under way.
  caf::weak_actor_ptr probed_;
  duration check_pause_{};
  timer next_check_{
      [this] { context_->later([self = pointer{this}] { self->check_blocking_actor(); }); }};
};

} // namespace tutti::detail
