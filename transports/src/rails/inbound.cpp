#include "rails/inbound.hpp"

namespace tutti::detail::rails {

void inbound::begin(channel_sink& to) {
  begun_ = true;
  release(to);
}

bool inbound::take(std::uint64_t number, frame&& arrived, channel_sink& to) {
  if (!in_turn(number))
    return hold(number, {arrived.header(), {arrived.payload().begin(), arrived.payload().end()}});
  to.on_frame(std::move(arrived));
  ++next_;
  release(to);
  return true;
}

bool inbound::take(std::uint64_t number, landing piece, bool last, channel_sink& to) {
  if (!in_turn(number))
    return hold(number, {.piece = piece, .last = last});
  land(piece, last, to);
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
      land(unit.piece, unit.last, to);
  }
}

void inbound::land(landing piece, bool last, channel_sink& to) {
  landed_ += piece.size;
  whole_ &= piece.size != 0;
  if (!last)
    return;
  const std::size_t size = std::exchange(landed_, 0);
  if (std::exchange(whole_, true) && exposed.contains(piece.key))
    to.on_landed(piece.key, size);
}

void inbound::tidy() {
  if (leases_ == 0)
    lent_.clear();
}

} // namespace tutti::detail::rails
