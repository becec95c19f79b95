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
  voter(const directory& peers, process_id self, time_point until);

  /// Returns whether it consents, and if so records the promises.
  bool vote(const proposal& message, time_point now);

  /// A member that has joined or resumed is promised a lease `until` then.
  void on_update(const record& update, time_point until);

  /// Extends the promises by time in which this process did not run, and so could hear nobody.
  void postpone(duration lost);

  /// Until when `who` may hold a lease with this member's support.
  time_point promised_until(process_id who) const;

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
