#pragma once

#include "actors/membership/agreement/round_messages.hpp"

#include <deque>

namespace tutti::detail {

/// Decides whether those who consent are a majority.
///
/// Members hear of joins and ends at different moments, and so count different sets. Any two
/// majorities must still share a member. So a change counts for the worse at once, and for the
/// better only when it is settled: when every member that may hold a lease is known to have heard.
class electorate {
public:
  /// For a process that joins a running job, nothing is settled at first.
  electorate(const directory& peers, process_id self);

  /// `now` has replaced `before` in the directory. `leased` says whether this process holds a
  /// lease. A voter that has gone may have promised others a lease until `promises_end`.
  void on_update(const std::optional<record>& before, const record& now, bool leased,
                 time_point promises_end);

  /// The directory as it is now has been settled.
  void settle();

  /// Whether they suffice for a lease, a view or an admission. Half do if they have the lowest
  /// rank.
  bool has_majority(const rank_set& consenting) const { return count(consenting, {}); }

  /// Whether they may remove a member at `now`, whatever departed voters had promised it.
  bool may_remove(const rank_set& consenting, time_point now) const {
    return count(consenting, now);
  }

  /// How many members can only count against a majority, as their change is not settled.
  std::size_t doubts() const;

  /// Whether all who count are on one host, where no partition can occur.
  bool on_one_host() const;

  /// After a quiesce that ended in time, this process cannot have been removed.
  void on_timely_resume() { cannot_be_removed_ = true; }

private:
  /// A member that no longer votes here, but that others may count on.
  struct former_voter {
    host_id host;
    bool proven_gone;
  };

  bool count(const rank_set& consenting, std::optional<time_point> removal) const;

  const directory& peers_;
  process_id self_;
  /// The members that were awake in the last settled directory, and have not changed since.
  rank_set settled_;
  std::map<process_id, former_voter> former_voters_;
  /// The voters that have gone lately, with the time at which their promises end.
  std::deque<std::pair<process_id, time_point>> departed_;
  bool cannot_be_removed_ = false;
};

} // namespace tutti::detail
