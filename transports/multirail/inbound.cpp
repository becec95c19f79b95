#include "transports/multirail/inbound.hpp"

namespace tutti::detail::rails {

void inbound::forget_early() {
  held_.clear();
  held_weight_ = 0;
}

bool inbound::take(std::uint64_t number, frame&& arrived, channel_sink& to) {
  if (number != next_) [[unlikely]]
    return hold(number, {arrived.header(), {arrived.payload().begin(), arrived.payload().end()}});
  to.on_frame(std::move(arrived));
  ++next_;
  if (!held_.empty()) [[unlikely]]
    release(to);
  return true;
}

bool inbound::take(std::uint64_t number, landing piece, channel_sink& to) {
  if (number != next_)
    return hold(number, {.piece = piece});
  land(piece, to);
  ++next_;
  release(to);
  return true;
}

bool inbound::hold(std::uint64_t number, early&& unit) {
  held_weight_ += weight_of(unit.payload.size());
  return number >= next_ && held_weight_ <= most_held_ &&
         held_.try_emplace(number, std::move(unit)).second;
}

// All at once, although a mailbox may then spill: the sender's window counts on it.
void inbound::release(channel_sink& to) {
  for (; !held_.empty() && held_.begin()->first == next_; ++next_) {
    early unit = std::move(held_.extract(held_.begin()).mapped());
    held_weight_ -= weight_of(unit.payload.size());
    if (unit.header)
      to.on_frame(frame{*unit.header, lent_.emplace_back(std::move(unit.payload)), leases_});
    else
      land(unit.piece, to);
  }
}

void inbound::land(landing piece, channel_sink& to) const {
  if (piece.size != 0 && exposed.contains(piece.key))
    to.on_landed(piece.key, piece.size);
}

void inbound::tidy() {
  if (leases_ == 0)
    lent_.clear();
}

} // namespace tutti::detail::rails
