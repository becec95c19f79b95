#pragma once

#include "actors/messaging/rendezvous/rendezvous_receiver.hpp"
#include "actors/messaging/rendezvous/rendezvous_sender.hpp"

namespace tutti::detail {

/// Closes an endpoint's channel with nothing in flight, so that the next channel can go on where it
/// ended. The side with the lower ID leads. These frames are sent, in this order:
///
///   either side   pause       Neither side starts another transfer.
///   both          drained     The side's own transfers have ended.
///   the leader    last_frame  What it sends from now on waits for the next channel.
///   the other     last_frame  The leader hangs up.
///   both, later   resumed     Transfers may start, as all retractions have been counted anew.
class endpoint_quiesce {
public:
  endpoint_quiesce(frame_writer& writer, rendezvous_receiver& in, rendezvous_sender& out,
                   bool leads)
      : writer_(writer), in_(in), out_(out), leads_(leads) {}

  bool under_way() const { return phase_ != phase::none; }

  /// Whether the channel is about to be closed by the leader.
  bool expects_hang_up() const { return phase_ == phase::sealed && !leads_; }

  /// Whether the leader should hang up.
  bool over() const { return phase_ == phase::over; }

  void begin() {
    if (!under_way())
      writer_.send_control(header_of(frame_kind::pause, 0));
    hold();
  }

  /// Sends the next frame of the exchange, if it is due.
  void advance() {
    if (phase_ == phase::draining && in_.drained()) {
      writer_.send_control(header_of(frame_kind::drained, 0));
      phase_ = phase::drained;
    }
    if (phase_ == phase::drained && peer_drained_ && (leads_ || peer_sealed_)) {
      writer_.seal(header_of(frame_kind::last_frame, 0));
      phase_ = phase::sealed;
    }
  }

  /// Returns false if the frame breaks the protocol.
  bool on_frame(frame_kind kind) {
    switch (kind) {
    case frame_kind::pause:
      hold();
      return true;
    case frame_kind::drained:
      peer_drained_ = true;
      return under_way();
    case frame_kind::last_frame:
      peer_sealed_ = true;
      if (phase_ == phase::sealed && leads_ && in_.drained())
        phase_ = phase::over;
      return phase_ == (leads_ ? phase::over : phase::drained);
    default:
      if (!under_way())
        in_.release();
      return true;
    }
  }

  void on_quiesced() {
    phase_ = phase::none;
    peer_drained_ = peer_sealed_ = false;
  }

  /// The writer has its next channel, and has sent nothing on it.
  void on_resumed() {
    in_.on_new_channel();
    out_.on_new_channel();
    writer_.send_control(header_of(frame_kind::resumed, 0));
  }

private:
  enum class phase : std::uint8_t { none, draining, drained, sealed, over };

  void hold() {
    phase_ = std::max(phase_, phase::draining);
    in_.hold();
  }

  frame_writer& writer_;
  rendezvous_receiver& in_;
  rendezvous_sender& out_;
  bool leads_;
  phase phase_ = phase::none;
  bool peer_drained_ = false;
  bool peer_sealed_ = false;
};

} // namespace tutti::detail
