#pragma once

#include "actors/core/pinned_actor.hpp"
#include "actors/membership/departure.hpp"
#include "actors/membership/heartbeats.hpp"
#include "actors/membership/membership_client.hpp"
#include "actors/membership/poller_channel.hpp"
#include "actors/membership/quiescence.hpp"
#include "actors/membership/views.hpp"
#include "actors/messaging/endpoint_table.hpp"
#include "runtime/bootstrap/launcher_link.hpp"
#include "transports/interface/directory.hpp"

#include <tutti/membership.hpp>

namespace tutti::detail {

class join_server;

/// The actor that decides who is in the job, and alone changes the directory. Every line is told
/// all that has changed since the start when it is made, and from then on each piece of news. As
/// the heartbeats keep a ring of lines, all come to hear the same.
///
/// A death that is proven is news at once. Silence is left to the `views`, where it takes a
/// majority.
///
/// Each poller has one, and they tell each other their news. Only the first poller's keeps a ring
/// and the views, admits processes, tells the user and leads a quiesce. The others watch just their
/// own lines.
class membership final : public pinned<membership>, frame_handler, peer_observer {
public:
  // From the endpoints.
  struct arrived {
    frame lease;
    process_id peer;
  };
  struct connected {
    process_id peer;
  };
  /// The line was closed for a quiesce.
  struct parted {
    process_id peer;
  };
  /// The line closed without a goodbye. The endpoint waits for `lost`.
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
  };

  /// From another poller.
  struct heard {
    std::unique_ptr<poller_channel::word> said;
  };

  /// From the launcher, which has seen the process end.
  struct exited {
    process_id peer;
  };

  struct opened {};
  struct tick {};
  struct expired {
    actor_timer& alarm;
  };

  /// `first` is the actor of the first poller, or null if this is that one.
  membership(node_context& node, directory& peers, endpoint_table& endpoints,
             membership_client& client, membership* first);
  ~membership() override;

  /// Null but on the first poller, and once the node has stopped.
  join_server* joins() const { return join_server_.get(); }

  /// Enters a new process at once, and spreads the news.
  void admit(const record& newcomer);

  /// The process that admits new ones: the leader of the rounds.
  process_id coordinator() const { return views_->current_leader(); }

  /// Asks the majority whether this process still leads. `join_server::on_confirmed` tells if so.
  void confirm_lead() { views_->confirm(); }

  /// Any thread may ask the first poller's.
  duration lease_left() const { return views_->lease_left(); }

  /// Expels this process, and tells those who still hear it.
  void resign(std::string cause);

  void listen_for_losses(std::function<void()> listener) { on_loss_ = std::move(listener); }

  /// Once the node has stopped.
  void finish();

  void run() override;

  void handle(start& message);
  void handle(interrupted& message);
  void handle(stop& message);
  void handle(arrived& message);
  void handle(connected& message);
  void handle(parted& message);
  void handle(broke& message);
  void handle(written_off& message);
  void handle(retired& message);
  void handle(sign_of_life& message) { pulse_.on_sign_of_life(message.serial); }
  void handle(unsent& message) { pulse_.on_unsent(message.peer, message.any); }
  void handle(refused& message);
  void handle(heard& message);
  void handle(exited& message);
  void handle(expired& message) { message.alarm.expire(); }
  void handle(opened& message);
  void handle(tick& message);

  // -- For its parts ------------------------------------------------------------------------------

  /// Takes in news, if it is any, and passes it on to all but its `source`.
  void learn(record news, process_id source);

  /// Declares `peer` dead, unless its end is known, and ends its endpoint with `why`.
  void condemn(process_id peer, const fault& why);

  /// The same for one that a majority has agreed to remove.
  void vote_out(process_id peer);

  /// Ends the wait of a stopping node for `peer`.
  void give_up_on(process_id peer, std::string cause) {
    client_.give_up_on(peer, std::move(cause));
  }

  /// The lease has run out.
  void lose_majority();

  /// This process is the end of a broken link that has to go.
  void give_way_to(process_id peer);

  /// The silent connections of all pollers.
  std::vector<complaint> complaints() const;

  void on_resume(duration leave);

private:
  void on_frame(frame&& lease, process_id peer) override { post<arrived>(std::move(lease), peer); }
  void on_connected(process_id peer) override { post<connected>(peer); }
  void on_unreachable(process_id peer, const fault& why) override { post<refused>(why, peer); }
  void on_parted(process_id peer) override { post<parted>(peer); }
  void on_broken(process_id peer, const fault& why, close_reason reason) override {
    post<broke>(why, peer, reason);
  }
  void on_sign_of_life(process_id, std::uint64_t serial) override { post<sign_of_life>(serial); }
  void on_unsent(process_id peer, bool any) override { post<unsent>(peer, any); }
  void on_written_off(process_id peer, const fault& why) override;
  void on_retired(process_id, const fault&) override { post<retired>(); }
  void on_lingering_over() override { post<retired>(); }
  void report(state_report& out) const override;

  void hear(poller_channel::word& said);
  void follow_up(const std::optional<record>& before, const record& now, process_id source);
  void note_end(process_id peer, standing how, bool voted_out = false);
  fault verdict_on(const std::optional<record>& before, const record& now, process_id source) const;
  bool dispatch(process_id peer, const frame& message);
  void expel(std::string cause);
  void on_end(const record& gone, const fault& verdict);
  void tell_other_pollers(const record& news, fault verdict);
  void spread(const record& news, process_id source);
  void announce(membership_change::kind what, process_id who);

  node_context& node_;
  directory& peers_;
  endpoint_table& endpoints_;
  membership_client& client_;
  /// The first poller's actor, whose lease is that of the process.
  const membership& first_;
  heartbeats pulse_{node_, endpoints_, *this};
  poller_channel pollers_;
  quiescence quiet_{node_, endpoints_, *this, pulse_, pollers_};
  departure leaving_{node_, endpoints_, *this};
  /// Null but on the first poller.
  std::unique_ptr<join_server> join_server_;
  std::unique_ptr<views> views_;
  std::unique_ptr<launcher_link> launcher_;
  /// What each further poller complained of at its last beat. There, only its own.
  std::map<std::size_t, std::vector<complaint>> silences_;
  /// The cause for the endpoint of a process that we are declaring dead ourselves.
  const fault* own_verdict_ = nullptr;
  /// What we are taking in from another poller, which has told the rest.
  const record* passed_on_ = nullptr;
  std::function<void()> on_loss_;
  std::uint64_t changes_ = 0;
  std::uint64_t news_sent_ = 0;
  bool stopping_ = false;
};

} // namespace tutti::detail
