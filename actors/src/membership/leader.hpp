#pragma once

#include "membership/arbiter.hpp"
#include "membership/electorate.hpp"
#include "membership/rounds.hpp"
#include "membership/voter.hpp"

namespace tutti::detail {

/// The part of the member that starts the rounds: one at each beat, and more when something waits
/// for a majority. It counts the replies, grants the leases, and proposes to remove those whose
/// leases have run out. Two that lead at once do no harm, since only the voters' promises count.
class leader {
public:
  struct client {
    virtual ~client() = default;

    virtual claim own_claim() const = 0;
    virtual bool needs_majority() const = 0;

    /// Whether this process knows who is quiesced. It does not just after it has resumed.
    virtual bool informed() const = 0;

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

  leader(membership& owner, const parts& given, client& user);

  bool active() const { return active_; }

  /// Whether a voter has told this leader that it has consented to the removal of `who`.
  bool is_barred(process_id who) const { return barred_.contains(who); }

  /// Takes the lead if it does not have it, and starts this beat's round.
  void beat();

  /// Starts another round soon, if this member leads.
  void hurry();

  void resign();

  void on_replies(const reply& merged);
  void on_news(const record& news);

private:
  struct ballot {
    std::uint32_t serial;
    time_point began;
    directory::version version;
    rank_set present;
    std::vector<process_id> removals;
    rank_set consenting;
    /// Those of which news has come since, so that a reply may be from before it.
    rank_set changed;
    bool dissent = false;
    bool confirmed = false;
  };

  void start_round(std::vector<process_id> removals);
  void start_extra_round();
  void judge(ballot& open);
  void judge_all();
  rank_set present() const;
  rank_set with_held(const rank_set& consenting) const;
  std::vector<process_id> expired() const;

  parts parts_;
  client& user_;
  arbiter arbiter_;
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
  actor_timer patience_;
};

} // namespace tutti::detail
