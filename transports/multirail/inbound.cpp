#include "transports/multirail/inbound.hpp"

namespace tutti::detail::rails {

void inbound::forget_early() {
  order_.clear();
  held_weight_ = 0;
}

bool inbound::take(std::uint64_t number, frame&& arrived, channel_sink& to) {
  if (!order_.pass(number)) [[unlikely]]
    return hold(number, {arrived.header(), {arrived.payload().begin(), arrived.payload().end()}});
  to.on_frame(std::move(arrived));
  if (!order_.empty()) [[unlikely]]
    release(to);
  return true;
}

bool inbound::take(std::uint64_t number, landing piece, channel_sink& to) {
  if (!order_.pass(number))
    return hold(number, {.piece = piece});
  land(piece, to);
  release(to);
  return true;
}

bool inbound::hold(std::uint64_t number, early&& unit) {
  held_weight_ += weight_of(unit.payload.size());
  return number >= order_.next() && held_weight_ <= most_held_ &&
         order_.hold(number, std::move(unit));
}

// Delivers all that is due, even if a mailbox then spills: the sender's window relies on that.
void inbound::release(channel_sink& to) {
  while (auto unit = order_.take_due()) {
    held_weight_ -= weight_of(unit->payload.size());
    if (unit->header)
      to.on_frame(
          frame{*unit->header, delivered_copies_.emplace_back(std::move(unit->payload)), leases_});
    else
      land(unit->piece, to);
  }
}

void inbound::land(landing piece, channel_sink& to) const {
  if (piece.size != 0 && exposed.contains(piece.key))
    to.on_landed(piece.key, piece.size);
}

void inbound::tidy() {
  if (leases_ == 0)
    delivered_copies_.clear();
}

} // namespace tutti::detail::rails
