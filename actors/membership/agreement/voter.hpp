#pragma once

#include "actors/membership/agreement/round_messages.hpp"
#include "actors/membership/failure_detection/timing.hpp"

#include <set>

namespace tutti::detail {

/// One member's promises. To consent to a round is to promise those present that this member will
/// not vote to remove them before their leases end. A lease and a removal both take a majority, so
/// no member is removed while it holds a lease.
class voter {
public:
  /// A new voter promises every awake member a lease `until` then.
  voter(const directory& peers, process_id self, time_point until)
      : peers_(peers), self_(self), promises_(peers.size(), until) {
    for (const process_id each : peers.living())
      if (peers.asleep(each))
        promises_[index_of(each)] = {};
  }

  /// Returns whether it consents, and if so records the promises.
  bool vote(const proposal& message, time_point now) {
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

  /// A member that has joined or resumed is promised a lease `until` then.
  void on_update(const record& update, time_point until) {
    promises_.resize(peers_.size());
    if (update.state != member_state::alive)
      barred_.erase(update.id);
    // A process gives up its lease before it says that it quiesces.
    promises_[index_of(update.id)] = peers_.awake(update.id) ? until : time_point{};
  }

  /// Extends the promises by time in which this process did not run, and so could hear nobody.
  void postpone(duration lost) {
    for (time_point& each : promises_)
      if (each != time_point{})
        each += lost;
  }

  /// Until when `who` may hold a lease with this member's support.
  time_point promised_until(process_id who) const {
    return index_of(who) < promises_.size() ? promises_[index_of(who)] : time_point{};
  }

  /// The current members whose removal it has consented to.
  const std::set<process_id>& barred() const { return barred_; }

private:
  const directory& peers_;
  process_id self_;
  /// By rank.
  std::vector<time_point> promises_;
  std::set<process_id> barred_;
};

} // namespace tutti::detail
