#pragma once

#include "actors/core/operation.hpp"
#include "actors/membership/agreement/leader.hpp"
#include "actors/membership/agreement/lease.hpp"
#include "actors/membership/failure_detection/failure_detector.hpp"
#include "actors/messaging/endpoint_table.hpp"

namespace tutti::detail {

/// Keeps this process in the majority's view. It takes part in the rounds, leads them when nobody
/// else does, renews its lease from their grants, and expels the process when the lease runs out.
class views final : rounds::participant, leader::client {
public:
  struct client {
    virtual ~client() = default;
    /// The silent channels of all pollers.
    virtual std::vector<complaint> complaints() const = 0;
    /// Declares dead a member that a majority has agreed to remove.
    virtual void vote_out(process_id peer) = 0;
    /// Expels this process, whose lease has run out.
    virtual void lose_majority() = 0;
    /// Expels this process, which the leader has blamed for the broken link to `peer`.
    virtual void give_way_to(process_id peer) = 0;
    /// A round that began at that time has shown that this process leads a majority.
    virtual void on_lead_confirmed(time_point began) = 0;
  };

  views(node_context& node, endpoint_table& endpoints, actor_timer::mailbox& timers, client& owner,
        failure_detector& detector);

  /// Any thread may call it.
  duration lease_left() const;

  /// The member that leads, as far as this one knows.
  process_id current_leader() const;

  /// Asks for a round, which ends in `client::on_lead_confirmed`, if this process leads.
  void confirm();

  /// False if all members share a host, or if the user lets every side of a partition go on.
  bool needs_majority() const override;

  /// Whether the lease is so near its end that others on this side of a cut may have lost theirs.
  bool about_to_lapse() const;

  std::uint64_t agreed_number() const { return agreed_; }

  void open();
  void beat();
  /// Takes a call of `node::view`.
  void start(operation& op);

  /// Returns false if the frame makes no sense.
  bool on_frame(process_id from, const frame& message);
  void on_connected(process_id peer);
  void on_update(const std::optional<record>& before, const record& now);

  /// After a quiesce in which the peers could not reach this process, and so may have quiesced too.
  void on_resume(duration leave);

  bool has_neighbour(process_id peer) const { return neighbours_.has(peer); }

  /// The node is stopping: it gives up its lease, but still passes rounds on.
  void wind_down();
  void stop();

private:
  /// The leader whose rounds this member takes part in.
  struct followed {
    process_id id;
    claim strength;
    time_point heard;
  };

  bool follows(const proposal& message) override;
  reply vote(const proposal& message) override;
  void on_replies(const reply& merged) override { leader_.on_replies(merged); }
  void on_grant(const proposal& message, const grant::findings& found,
                time_point lease_end) override;

  claim own_claim() const override;
  bool informed() const override { return now() >= uninformed_until_; }
  bool cut_off_by_shortage(const rank_set& reached) const override;
  bool overdue(process_id who) const override { return detector_.overdue(who); }
  void on_confirmed(time_point began) override;
  void remove(process_id who) override { owner_.vote_out(who); }

  time_point now() const { return node_.loop().now(); }
  bool enabled() const { return node_.values().liveness_timeout != duration::zero(); }
  bool takes_part() const { return !winding_down_ && peers_.awake(node_.self()); }
  time_point promise_from_now() const { return now() + times_.lease() + times_.margin(); }
  const followed* live_leader() const;
  bool should_lead() const;
  void follow_update();
  void repair_overlay();
  void witness(const proposal& message);
  void report_held(const proposal& message, reply& own) const;
  void note_running();
  void note_shortages();
  void check_lease();
  void answer_calls();

  node_context& node_;
  const endpoint_table& endpoints_;
  client& owner_;
  failure_detector& detector_;
  const directory& peers_;
  const timing own_times_;
  /// The times of the leader, whose `liveness_timeout` may differ from ours.
  timing times_;
  electorate voters_;
  voter promises_;
  overlay neighbours_;
  rounds rounds_;
  leader leader_;

  member_lease lease_;
  actor_timer after_update_;

  std::optional<followed> followed_;
  /// When a majority last consented to a round, and when one last renewed our lease.
  time_point last_majority_;
  time_point last_renewal_;
  time_point last_beat_;
  time_point woke_;
  time_point last_search_;
  time_point uninformed_until_;
  time_point leave_end_;
  /// When a shortage last kept this process from a member that it has not reached since.
  std::map<process_id, time_point> starved_for_;
  /// Whether the last round had every member that is awake.
  bool all_present_ = true;
  bool winding_down_ = false;
  bool has_followed_ = false;
  bool succeeds_leader_ = false;
  /// Whether a member has left, and nothing has been done about it.
  bool follows_on_demand_ = false;

  std::uint64_t agreed_ = 0;
  linked_list<operation> calls_;
};

} // namespace tutti::detail
