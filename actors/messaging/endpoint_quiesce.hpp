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

  void begin();

  /// Sends the next frame of the exchange, if it is due.
  void advance();

  /// Returns false if the frame breaks the protocol.
  bool on_frame(frame_kind kind);

  void on_quiesced();

  /// The writer has its next channel, and has sent nothing on it.
  void on_resumed();

private:
  enum class phase : std::uint8_t { none, draining, drained, sealed, over };

  void hold();

  frame_writer& writer_;
  rendezvous_receiver& in_;
  rendezvous_sender& out_;
  bool leads_;
  phase phase_ = phase::none;
  bool peer_drained_ = false;
  bool peer_sealed_ = false;
};

} // namespace tutti::detail
