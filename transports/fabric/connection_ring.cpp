// How a channel comes to use its peer's `eager_ring`.

#include "transports/fabric/connection.hpp"

namespace tutti::detail::fabric {

// A ring pays only while its receiver stays awake, so the count starts again after a sleep.
[[gnu::noinline]] void connection::on_busy() {
  until_busy_ = busy_after;
  if (std::exchange(sleeps_seen_, worker_.sleeps) != worker_.sleeps || phase_ != phase::open)
    return;
  if (ring_ != nullptr)
    ring_->open();
  else
    offer_ring();
}

eager_ring* connection::offer_ring() {
  if (phase_ != phase::open || eager_ring::longest_for(worker_.rail(0).traits()) < frame_overhead)
    return nullptr;
  if (!std::exchange(has_sought_ring_, true)) {
    offered_ = worker_.ring_for(*peer_);
    if (offered_ != nullptr)
      send_internal(message_kind::ring, bytes_of(offered_->id()), offered_->descriptor());
  }
  return offered_;
}

// Each channel compares the IDs, since the peer may have disconnected and made a new ring.
void connection::on_ring(byte_view body) {
  std::uint64_t their_id = 0;
  if (!byte_reader{body}.plain(their_id))
    return;
  eager_ring* const own = offer_ring();
  if (own == nullptr || !own->meet(their_id, body.subspan(sizeof their_id)))
    return;
  ring_ = own;
  in_ring_ = eager_ring::longest_for(worker_.rail(0).traits());
}

} // namespace tutti::detail::fabric
