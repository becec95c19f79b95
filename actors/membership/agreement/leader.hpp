#pragma once

#include "actors/membership/agreement/electorate.hpp"
#include "actors/membership/agreement/link_arbiter.hpp"
#include "actors/membership/agreement/rounds.hpp"
#include "actors/membership/agreement/voter.hpp"

namespace tutti::detail {

/// Starts the rounds while this member leads: one at each beat, and more when something waits for a
/// majority. It counts the replies, grants the leases, and proposes to remove members whose leases
/// have run out. Two leaders at once are safe, since only the voters' promises count.
class leader {
public:
  struct client {
    virtual ~client() = default;

    virtual claim own_claim() const = 0;
    virtual bool needs_majority() const = 0;

    /// Whether this process knows who is quiesced. It does not just after it has resumed.
    virtual bool informed() const = 0;

    /// Whether a shortage of this process's own may be why a member is not among `reached`.
    virtual bool cut_off_by_shortage(const rank_set& reached) const = 0;

    /// Whether `who` has stayed quiesced beyond its leave.
    virtual bool overdue(process_id who) const = 0;

    /// A round that began at that time has been granted.
    virtual void on_confirmed(time_point began) = 0;

    virtual void remove(process_id who) = 0;
  };

  struct parts {
    poller& loop;
    const directory& peers;
    process_id self;
    timing times;
    duration connect_timeout;
    rounds& carrier;
    const electorate& voters;
    const voter& promises;
  };

  leader(actor_timer::mailbox& timers, const parts& given, client& owner);

  bool active() const { return active_; }

  /// Whether a voter has told this leader that it has consented to the removal of `who`.
  bool is_barred(process_id who) const { return barred_.contains(who); }

  /// Takes the lead if it does not have it, and starts this beat's round.
  void beat();

  /// Starts another round soon, if this member leads.
  void hurry();

  void resign();

  void on_replies(const reply& merged);
  void on_update(const record& update);

private:
  struct ballot {
    std::uint32_t serial;
    time_point began;
    directory::version version;
    rank_set present;
    std::vector<process_id> removals;
    rank_set consenting;
    /// The members whose records have changed since. Their replies may predate that, and do not
    /// count.
    rank_set changed;
    bool dissent = false;
    bool confirmed = false;
  };

  void start_round(std::vector<process_id> removals);
  void start_extra_round();
  void count_votes(ballot& open);
  rank_set present() const;
  std::vector<process_id> expired() const;

  parts parts_;
  client& owner_;
  link_arbiter arbiter_;
  bool active_ = false;
  std::uint32_t serial_ = 0;
  std::deque<ballot> ballots_;
  /// Those who have replied during the last beat, and during this one.
  std::array<rank_set, 2> heard_;
  /// When each was last seen to be held by a debugger.
  std::map<process_id, time_point> held_;
  std::set<process_id> barred_;
  /// Each beat has one vote on removals at most, so that one that fails is not repeated at once.
  bool may_propose_removals_ = false;
  bool removals_due_ = false;
  bool round_due_ = false;
  actor_timer extra_round_;
  actor_timer reply_timer_;
};

} // namespace tutti::detail
