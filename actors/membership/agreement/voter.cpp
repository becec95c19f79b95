#include "actors/membership/agreement/voter.hpp"

namespace tutti::detail {

voter::voter(const directory& peers, process_id self, time_point until)
    : peers_(peers), self_(self), promises_(peers.size(), until) {
  for (const process_id each : peers.living())
    if (peers.asleep(each))
      promises_[index_of(each)] = {};
}

bool voter::vote(const proposal& message, time_point now) {
  const timing times{duration{message.beat_ns}};
  const auto is_member = [this](process_id who) {
    return peers_.state_of(who) == member_state::alive;
  };
  const auto is_protected = [&](process_id who) {
    return who == self_ || message.present.contains(who) ||
           (is_member(who) && promised_until(who) > now);
  };
  if (std::ranges::any_of(message.removals, is_protected) ||
      std::ranges::any_of(barred_, [&](process_id who) { return message.present.contains(who); }))
    return false;
  for (std::size_t rank = 0; rank < promises_.size(); ++rank)
    if (message.present.contains(process_at(rank)) && !peers_.asleep(peers_.latest(rank)))
      promises_[rank] = std::max(promises_[rank], now + times.lease() + times.margin());
  // The leader may carry out the removal at any later time, so this promise has no end.
  for (const process_id each : message.removals)
    if (is_member(each))
      barred_.insert(each);
  return true;
}

void voter::on_update(const record& update, time_point until) {
  promises_.resize(peers_.size());
  if (update.state != member_state::alive)
    barred_.erase(update.id);
  // A process gives up its lease before it says that it quiesces.
  promises_[index_of(update.id)] = peers_.awake(update.id) ? until : time_point{};
}

void voter::postpone(duration lost) {
  for (time_point& each : promises_)
    if (each != time_point{})
      each += lost;
}

time_point voter::promised_until(process_id who) const {
  return index_of(who) < promises_.size() ? promises_[index_of(who)] : time_point{};
}

} // namespace tutti::detail
