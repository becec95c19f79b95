#pragma once

#include "actors/core/operation.hpp"
#include "actors/membership/leader.hpp"
#include "actors/messaging/endpoint_table.hpp"

#include <atomic>

namespace tutti::detail {

class heartbeats;

/// Keeps this process in the majority's view. It takes part in the rounds, leads them when nobody
/// else does, holds the lease that they renew, and expels the process when that runs out.
class views final : rounds::participant, leader::client {
public:
  /// A call of `node::view`.
  struct call final : operation {
    call(node_context& home, membership& keeper);
    std::string describe() const override { return "view"; }
  };

  views(node_context& node, endpoint_table& endpoints, membership& owner, heartbeats& pulse);

  /// What is left of the lease. Any thread may ask.
  duration lease_left() const;

  /// The member that leads, as far as this one knows.
  process_id current_leader() const;

  /// Asks for a round, which ends in `join_server::on_confirmed`, if this process leads.
  void confirm();

  /// False where nothing can part the members, or where the user lets every side go on.
  bool needs_majority() const override;

  /// Whether the lease is so near its end that others on this side of a cut may have lost theirs.
  bool about_to_lapse() const;

  std::uint64_t agreed_number() const { return agreed_; }

  void open();
  void beat();
  void start(call& op);

  /// Returns false if the frame makes no sense.
  bool on_frame(process_id from, const frame& message);
  void on_connected(process_id peer);
  void on_news(const std::optional<record>& before, const record& now);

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

  bool follows(const proposal& text) override;
  reply vote(const proposal& text) override;
  void on_replies(const reply& merged) override { leader_.on_replies(merged); }
  void on_grant(const proposal& text, const grant::findings& found, time_point lease_end) override;

  claim own_claim() const override;
  bool informed() const override;
  bool overdue(process_id who) const override;
  void on_confirmed(time_point began) override;
  void remove(process_id who) override;

  time_point now() const;
  bool enabled() const;
  bool takes_part() const;
  bool leased() const { return now() < lease_end_.load(std::memory_order_relaxed); }
  time_point promise_from_now() const { return now() + times_.lease() + times_.margin(); }
  const followed* live_leader() const;
  bool should_lead() const;
  void follow_news();
  void mend_overlay();
  void witness(const proposal& text);
  void report_held(const proposal& text, reply& own) const;
  void note_running();
  void set_lease(time_point end);
  void check_lease();
  void answer_calls();

  node_context& node_;
  membership& owner_;
  heartbeats& pulse_;
  const directory& peers_;
  const timing own_times_;
  /// Those of the leader, whose `liveness_timeout` may differ.
  timing times_;
  electorate voters_;
  voter promises_;
  overlay neighbours_;
  rounds rounds_;
  leader leader_;

  std::atomic<time_point> lease_end_;
  /// Until then, a process that has no lease may still get one.
  time_point grace_end_;
  actor_timer lapse_;
  actor_timer after_news_;

  std::optional<followed> followed_;
  /// When a majority last consented to a round, and when one last renewed our lease.
  time_point last_majority_;
  time_point last_renewal_;
  time_point last_beat_;
  time_point woke_;
  time_point last_search_;
  time_point uninformed_until_;
  time_point leave_end_;
  /// Whether the last round had every member that is awake.
  bool all_present_ = true;
  bool winding_down_ = false;
  bool has_followed_ = false;
  bool succeeds_leader_ = false;

  std::uint64_t agreed_ = 0;
  linked_list<posted_entry> calls_;
};

} // namespace tutti::detail
