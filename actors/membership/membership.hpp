#pragma once

#include "actors/core/pinned_actor.hpp"
#include "actors/membership/agreement/views.hpp"
#include "actors/membership/departure.hpp"
#include "actors/membership/failure_detection/failure_detector.hpp"
#include "actors/membership/join_server.hpp"
#include "actors/membership/membership_client.hpp"
#include "actors/membership/poller_channel.hpp"
#include "actors/membership/quiescence.hpp"
#include "actors/messaging/endpoint_table.hpp"
#include "runtime/bootstrap/launcher_link.hpp"
#include "transports/directory/directory.hpp"

#include <tutti/membership.hpp>

namespace tutti::detail {

/// The actor that decides who is in the job, and alone changes the directory. A new channel first
/// carries all records that have changed since the start, and then each update. As the failure
/// detector keeps a ring of channels, all members come to hear the same.
///
/// A proven death is spread at once. Removing a silent member takes a majority: see `agreement/`.
///
/// Each poller has one, and they pass updates to each other. Only the first poller's keeps the ring
/// and the views, admits processes, tells the user and leads a quiesce. The others watch only their
/// own channels. Each part of the actor sees it only through that part's `client` interface.
class membership final : public pinned<membership>,
                         frame_handler,
                         peer_observer,
                         actor_timer::mailbox,
                         failure_detector::client,
                         views::client,
                         quiescence::client,
                         join_server::client {
public:
  // From the endpoints. `peer_observer` says what each means.
  struct arrived {
    frame received;
    process_id peer;
  };
  struct connected {
    process_id peer;
  };
  struct parted {
    process_id peer;
  };
  struct broke {
    fault why;
    process_id peer;
    close_reason reason;
  };
  struct written_off {
    errc reason;
    process_id peer;
  };
  struct retired {};
  struct sign_of_life {
    std::uint64_t serial;
  };
  struct unsent {
    process_id peer;
    bool any;
  };

  /// From the connection manager.
  struct refused {
    fault why;
    process_id peer;
    /// When the dial failed. The peer may have connected since.
    bool had_channel;
  };

  /// From another poller.
  struct heard {
    std::unique_ptr<poller_channel::message> content;
  };

  /// From the launcher, which has seen the process end.
  struct exited {
    process_id peer;
  };

  struct opened {};
  /// The node is about to stop, and needs its connections for that.
  struct stay_awake {};
  struct tick {};
  struct expired {
    actor_timer& alarm;
  };

  /// `first` is the actor of the first poller, or null if this is that one.
  membership(node_context& node, directory& peers, endpoint_table& endpoints,
             membership_client& user, membership* first);

  /// Null on further pollers, and once the node has stopped.
  join_server* joins() const { return join_server_.get(); }

  /// Any thread may call it, on the first poller's actor.
  duration lease_left() const { return views_->lease_left(); }

  /// `listener` hears whenever another process has left or died. It may only post.
  void listen_for_losses(std::function<void()> listener) { on_loss_ = std::move(listener); }

  /// Call it once the node has stopped.
  void finish();

  void run() override { drain<>(); }

  void handle(start& message);
  void handle(interrupted& message);
  void handle(stop& message);
  void handle(arrived& message);
  void handle(connected& message);
  void handle(parted& message);
  void handle(broke& message);
  void handle(written_off& message);
  void handle(retired&) { quiescence_.advance(); }
  void handle(sign_of_life& message) { detector_.on_sign_of_life(message.serial); }
  void handle(unsent& message) { detector_.on_unsent(message.peer, message.any); }
  void handle(refused& message);
  void handle(heard& message);
  void handle(exited& message);
  void handle(expired& message) { message.alarm.expire(); }
  void handle(opened& message);
  void handle(stay_awake&) { quiescence_.close(); }
  void handle(tick& message);

  void declare_dead(process_id peer, const fault& why) override;
  std::vector<complaint> complaints() const override;

private:
  // What the parts ask for.
  void post_expiry(actor_timer& fired) override { post<expired>(fired); }
  void post_beat() override { post<tick>(); }
  void give_up_on(process_id peer, std::string cause) override {
    client_.give_up_on(peer, std::move(cause));
  }
  void vote_out(process_id peer) override { note_end(peer, member_state::died, true); }
  void lose_majority() override;
  void give_way_to(process_id peer) override;
  void on_lead_confirmed(time_point began) override;
  void publish(record own) override { learn(std::move(own), node_.self()); }
  void on_resume(duration leave) override;
  void admit(const record& newcomer) override { learn(newcomer, node_.self()); }
  void resign(std::string cause) override;

  // What the endpoints report.
  void on_frame(frame&& received, process_id peer) override {
    post<arrived>(std::move(received), peer);
  }
  void on_connected(process_id peer) override { post<connected>(peer); }
  void on_unreachable(process_id peer, const fault& why) override {
    post<refused>(why, peer, endpoints_.has_channel(peer));
  }
  void on_quiesced(process_id peer) override { post<parted>(peer); }
  void on_broken(process_id peer, const fault& why, close_reason reason) override {
    post<broke>(why, peer, reason);
  }
  void on_sign_of_life(process_id, std::uint64_t serial) override { post<sign_of_life>(serial); }
  void on_unsent(process_id peer, bool any) override { post<unsent>(peer, any); }
  void on_endpoint_closed(process_id peer, const fault& why) override;
  void on_endpoint_removed(process_id, const fault&) override { post<retired>(); }
  void on_lingering_over() override { post<retired>(); }
  void report(state_report& out) const override;

  /// Enters a record if it is newer than the known one, and passes it on to all but its `source`.
  void learn(record update, process_id source);
  void hear(poller_channel::message& content);
  void follow_up(const std::optional<record>& before, const record& now, process_id source);
  void note_end(process_id peer, member_state how, bool voted_out = false);
  fault cause_of_death(const std::optional<record>& before, const record& now,
                       process_id source) const;
  bool dispatch(process_id peer, const frame& message);
  void expel(std::string cause);
  void on_end(const record& gone, const fault& death_cause);
  void tell_other_pollers(const record& update, fault death_cause);
  void spread(const record& update, process_id source);
  void spread_own_end(member_state how);
  void announce(membership_change::kind what, process_id who);

  node_context& node_;
  directory& peers_;
  endpoint_table& endpoints_;
  membership_client& client_;
  /// The first poller's actor, whose lease is that of the process.
  const membership& first_;
  failure_detector detector_{node_, endpoints_, *this};
  poller_channel pollers_;
  quiescence quiescence_{node_, endpoints_, *this, *this, detector_, pollers_};
  departure departure_{node_, endpoints_, *this};
  /// These three exist only on the first poller.
  std::unique_ptr<views> views_;
  std::unique_ptr<join_server> join_server_;
  std::unique_ptr<launcher_link> launcher_;
  /// The last complaints of each further poller. A further poller keeps only its own, at 0.
  std::map<std::size_t, std::vector<complaint>> silences_;
  /// The cause for the endpoint of a process that we are declaring dead ourselves.
  const fault* own_death_cause_ = nullptr;
  /// The update that is being taken from another poller, which has already told the rest.
  const record* passed_on_ = nullptr;
  std::function<void()> on_loss_;
  std::uint64_t changes_ = 0;
  std::uint64_t updates_sent_ = 0;
  bool stopping_ = false;
};

} // namespace tutti::detail
