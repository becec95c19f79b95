#pragma once

#include "actors/core/operation.hpp"
#include "actors/membership/round_messages.hpp"
#include "actors/membership/timing.hpp"
#include "actors/messaging/endpoint_table.hpp"

#include <map>

namespace tutti::detail {

class membership;

/// Watches one poller's connections. At each beat it pings its two neighbours in the ring of those
/// that are awake, and one more of its connections in turn; so the cost does not grow with the job.
/// Silence is no verdict, but a complaint for the leader. It counts beats and not time, so that a
/// process that was held up itself blames nobody.
class heartbeats {
public:
  heartbeats(node_context& node, endpoint_table& endpoints, membership& owner);

  void start();
  void stop() {
    running_ = false;
    next_beat_.stop();
  }

  /// The node is stopping. From now on it gives up on a peer that stays silent.
  void wind_down();

  /// After a quiesce. A peer that refuses within `leave` may have quiesced after us.
  void wake(duration leave);

  void beat();

  /// Makes lines to the neighbours, and to those behind the ones that do not answer.
  void mend_ring();

  /// Pings `peer` from the next beat on, until it answers.
  void probe_now(process_id peer) { watch(peer); }

  /// The connections that are silent.
  std::vector<complaint> complaints() const;

  /// Whether a peer has been silent for so long that the job, if it could, would have removed it.
  bool waits_in_vain() const;

  /// Whether `peer` has stayed quiesced beyond its leave.
  bool overdue(process_id peer) const;

  void on_news(const record& news);
  void on_connected(process_id peer) { unconnected_.erase(peer); }
  void on_parted(process_id peer);
  void on_sign_of_life(std::uint64_t serial);
  void on_unsent(process_id peer, bool any);
  void on_refused(process_id peer, fault why);

  /// The channel to `peer` has failed for good, which says nothing about the peer.
  void on_broken(process_id peer, fault why);
  void forget(process_id peer);

  bool refuses(process_id peer) const;

  /// What keeps this process from reaching `peer`, if it knows.
  std::optional<fault> obstacle(process_id peer) const;

  std::uint64_t pings_sent() const { return pings_sent_; }

private:
  struct probe {
    process_id peer;
    /// Tells the endpoint's answer to this probe from its answers to earlier ones.
    std::uint64_t serial;
    bool answered = false;
    /// Whether messages waited for a channel at the last beat.
    bool has_unsent = false;
    int silent_beats = 0;
    /// One ping is enough, since a channel loses nothing.
    bool pinged = false;
  };

  /// A peer that has an endpoint, and is dialled at each beat.
  struct absentee {
    std::optional<fault> refusal;
    std::int64_t beats = 0;
  };

  std::int64_t beats_in(duration span) const { return span / interval_ + 1; }
  bool pings() const;
  bool starved_for(process_id peer) const;
  void judge_probes();
  void judge_absentees();
  void judge_sleepers();
  process_id walk_ring(std::size_t stride);
  probe* watch(process_id peer);
  void watch_next_line();
  void dial(process_id peer) const;

  node_context& node_;
  endpoint_table& endpoints_;
  membership& owner_;
  duration interval_;
  timer next_beat_;
  bool running_ = false;
  bool winding_down_ = false;
  std::vector<probe> probes_;
  std::uint64_t probes_made_ = 0;
  std::map<process_id, absentee> unconnected_;
  /// The beats that each has left of its quiesce.
  std::map<process_id, std::int64_t> sleepers_;
  /// The beats for which a refusal still proves nothing.
  std::int64_t unsure_ = 0;
  process_id last_in_turn_{};
  std::uint64_t pings_sent_ = 0;
};

} // namespace tutti::detail
