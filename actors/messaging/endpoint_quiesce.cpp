#include "actors/messaging/endpoint_quiesce.hpp"

namespace tutti::detail {

void endpoint_quiesce::begin() {
  if (!under_way())
    writer_.send_control(header_of(frame_kind::pause, 0));
  hold();
}

void endpoint_quiesce::hold() {
  phase_ = std::max(phase_, phase::draining);
  in_.hold();
}

void endpoint_quiesce::advance() {
  if (phase_ == phase::draining && in_.drained()) {
    writer_.send_control(header_of(frame_kind::drained, 0));
    phase_ = phase::drained;
  }
  if (phase_ == phase::drained && peer_drained_ && (leads_ || peer_sealed_)) {
    writer_.seal(header_of(frame_kind::last_frame, 0));
    phase_ = phase::sealed;
  }
}

bool endpoint_quiesce::on_frame(frame_kind kind) {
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

void endpoint_quiesce::on_quiesced() {
  phase_ = phase::none;
  peer_drained_ = peer_sealed_ = false;
}

void endpoint_quiesce::on_resumed() {
  in_.on_new_channel();
  out_.on_new_channel();
  writer_.send_control(header_of(frame_kind::resumed, 0));
}

} // namespace tutti::detail
