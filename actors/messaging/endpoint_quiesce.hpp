#pragma once

#include "actors/messaging/bulk_receiver.hpp"
#include "actors/messaging/bulk_sender.hpp"

namespace tutti::detail {

/// Closes an endpoint's line with nothing in flight, so that the next line can go on where it
/// ended.
///
///   either side   pause     Neither starts another transfer.
///   both          drained   Its own transfers have ended.
///   the leader    last      What it says from now on waits for the next line.
///   the other     last      The leader hangs up.
///   both, later   resumed   Transfers may start, as all retractions have been counted anew.
class endpoint_quiesce {
public:
  endpoint_quiesce(outbox& wire, bulk_receiver& in, bulk_sender& out, bool leads)
      : wire_(wire), in_(in), out_(out), leads_(leads) {}

  bool under_way() const { return phase_ != phase::none; }

  /// Whether the line's closing is the leader's hanging up.
  bool expects_hang_up() const { return phase_ == phase::sealed && !leads_; }

  /// Whether the leader should hang up.
  bool over() const { return phase_ == phase::over; }

  void begin();

  /// Says what is due.
  void advance();

  /// Returns false if the frame makes no sense.
  bool on_frame(frame_kind kind);

  void on_parted();

  /// The outbox has its next line, and has sent nothing on it.
  void on_return();

private:
  enum class phase : std::uint8_t { none, draining, drained, sealed, over };

  void hold();

  outbox& wire_;
  bulk_receiver& in_;
  bulk_sender& out_;
  bool leads_;
  phase phase_ = phase::none;
  bool peer_drained_ = false;
  bool peer_sealed_ = false;
};

} // namespace tutti::detail
