#pragma once

#include "actors/membership/round_messages.hpp"
#include "actors/membership/timing.hpp"

#include <set>

namespace tutti::detail {

/// One member's promises. To consent to a round is to promise those present that this member will
/// not vote to remove them before their leases end. A lease and a removal both take a majority, so
/// no member is removed while it holds a lease.
class voter {
public:
  /// It begins by promising every member a lease.
  voter(const directory& peers, process_id self, time_point until);

  /// Returns whether it consents. If so, it is bound.
  bool vote(const proposal& text, time_point now);

  /// A member that has joined or resumed is promised a lease `until` then.
  void on_news(const record& news, time_point until);

  /// Time in which this process did not run says nothing about the others.
  void postpone(duration lost);

  /// Until when `who` may hold a lease with this member's support.
  time_point promised_until(process_id who) const;

  /// Those that it has consented to remove, and that are still members.
  const std::set<process_id>& barred() const { return barred_; }

private:
  const directory& peers_;
  process_id self_;
  /// By rank.
  std::vector<time_point> promises_;
  std::set<process_id> barred_;
};

} // namespace tutti::detail
