#pragma once

#include "actors/core/operation.hpp"
#include "actors/membership/failure_detection/complaint.hpp"
#include "actors/membership/failure_detection/timing.hpp"
#include "actors/messaging/endpoint_table.hpp"

#include <map>

namespace tutti::detail {

/// Whether a debugger has stopped that process of this host.
bool held_by_debugger(std::uint32_t pid);

/// Finds the peers of one poller that have died or fallen silent. At each heartbeat it pings its
/// two neighbours in the ring of awake members, and one more channel in turn, so the cost does not
/// grow with the job. A proven death is declared at once; silence only becomes a `complaint` for
/// the leader. It counts beats and not time, so that a process that was held up itself blames
/// nobody.
class failure_detector {
public:
  struct client {
    virtual ~client() = default;
    /// Posts a message whose handler calls `beat`.
    virtual void post_beat() = 0;
    /// Declares `peer` dead, unless its end is known, and ends its endpoint with `why`.
    virtual void declare_dead(process_id peer, const fault& why) = 0;
    /// Ends the wait of a stopping node for `peer`.
    virtual void give_up_on(process_id peer, std::string cause) = 0;
  };

  failure_detector(node_context& node, endpoint_table& endpoints, client& owner);

  void start();
  void stop() {
    running_ = false;
    next_beat_.stop();
  }

  /// The node is stopping. From now on it gives up on a peer that stays silent.
  void wind_down();

  /// Restarts after a quiesce. A peer that refuses within `leave` may have quiesced after us.
  void wake(duration leave);

  void beat();

  /// Connects to the neighbours in the ring, and to those behind the ones that do not answer.
  void repair_ring();

  /// Pings `peer` from the next beat on, until it answers.
  void probe_now(process_id peer) { watch(peer); }

  /// True for the neighbours in the ring, and for a few others.
  bool watches(process_id peer) const {
    return std::ranges::find(probes_, peer, &probe::peer) != probes_.end();
  }

  std::vector<complaint> complaints() const;

  /// Whether a peer has been silent for so long that the job, if it could, would have removed it.
  bool has_lost_peer() const;

  /// Whether `peer` has stayed quiesced beyond its leave.
  bool overdue(process_id peer) const;

  void on_update(const record& update);
  void on_connected(process_id peer) { unconnected_.erase(peer); }
  void on_quiesced(process_id peer);
  void on_sign_of_life(std::uint64_t serial);
  void on_unsent(process_id peer, bool any);
  void on_refused(process_id peer, fault why, bool had_channel);

  /// The channel to `peer` has failed for good, which says nothing about the peer.
  void on_broken(process_id peer, fault why);
  void forget(process_id peer);

  bool refuses(process_id peer) const;

  /// What keeps this process from reaching `peer`, if it knows.
  std::optional<fault> obstacle(process_id peer) const;

  /// Whether that is a shortage of this process's own.
  bool starved_for(process_id peer) const;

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

  /// A peer that has an endpoint but no channel, and is dialled at each beat.
  struct redial {
    std::optional<fault> refusal;
    std::int64_t beats = 0;
  };

  std::int64_t beats_in(duration span) const { return span / interval_ + 1; }
  bool pings() const;
  void check_probes();
  void check_unconnected();
  void check_quiesced();
  process_id walk_ring(std::size_t stride);
  probe* watch(process_id peer);
  void watch_next_channel();
  void dial(process_id peer) const;

  node_context& node_;
  endpoint_table& endpoints_;
  client& owner_;
  duration interval_;
  timer next_beat_;
  bool running_ = false;
  bool winding_down_ = false;
  std::vector<probe> probes_;
  std::uint64_t probes_made_ = 0;
  std::map<process_id, redial> unconnected_;
  /// How many beats each quiesced peer has left in which to resume.
  std::map<process_id, std::int64_t> quiesced_;
  /// For so many more beats after a resume, a refused dial proves nothing.
  std::int64_t refusal_grace_ = 0;
  process_id last_in_turn_{};
  std::uint64_t pings_sent_ = 0;
};

} // namespace tutti::detail
