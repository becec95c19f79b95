#pragma once

#include "directory.hpp"
#include "membership/heartbeats.hpp"
#include "membership/intercom.hpp"
#include "membership/quiescence.hpp"
#include "pinned_actor.hpp"

#include <tutti/membership.hpp>

namespace tutti::detail {

/// The actor that decides who is in the job, and alone changes the directory. Every line is told
/// all that has changed since the start when it is made, and from then on each piece of news. As
/// the heartbeats keep a ring of lines, all come to hear the same.
///
/// Each poller has one, and they tell each other their news. Only the first poller's keeps a ring,
/// admits processes, tells the user and leads a quiesce. The others watch just their own lines.
class membership final : public pinned<membership> {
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
  };
  struct written_off {
    errc reason;
    process_id peer;
  };
  struct retired {};

  /// From the switchboard.
  struct refused {
    fault why;
    process_id peer;
  };

  /// From another poller.
  struct heard {
    std::unique_ptr<intercom::word> said;
  };

  struct opened {};
  struct tick {};

  membership(node_core& node, directory& peers);

  /// Enters a new process at once, and spreads the news.
  void admit(const record& newcomer);

  /// The process that admits new ones: the lowest that is awake.
  process_id coordinator() const;

  /// How many changes the courier has been told of.
  std::uint64_t changes() const { return changes_; }

  /// Whether new lines may be made.
  bool dials() const { return !quiet_.closed(); }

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
  void handle(refused& message);
  void handle(heard& message);
  void handle(opened& message);
  void handle(tick& message);

  // -- For its parts ------------------------------------------------------------------------------

  /// Takes in news, if it is any, and passes it on to all but its `source`.
  void learn(record news, process_id source);

  /// Declares `peer` dead, unless its end is known, and ends its endpoint with `why`.
  void condemn(process_id peer, const fault& why);

private:
  void report(state_report& out) const override;

  void hear(intercom::word& said);
  void follow_up(const std::optional<record>& before, const record& now, process_id source);
  void note_end(process_id peer, standing how);
  void on_end(const record& gone, const fault& verdict);
  void tell_other_pollers(const record& news, fault verdict);
  void spread(const record& news, process_id source);
  void announce(membership_change::kind what, process_id who);
  bool has_majority() const;
  void expel(std::string cause);

  node_core& node_;
  directory& peers_;
  heartbeats pulse_{node_, *this};
  intercom pollers_{node_};
  quiescence quiet_{node_, *this, pulse_, pollers_};
  /// The cause for the endpoint of a process that we are declaring dead ourselves.
  const fault* own_verdict_ = nullptr;
  /// What we are taking in from another poller, which has told the rest.
  const record* passed_on_ = nullptr;
  std::function<void()> on_loss_;
  std::uint64_t changes_ = 0;
  std::uint64_t news_sent_ = 0;
  bool stopping_ = false;
};

constexpr process public_form(process_id who) {
  return {rank_of(who), incarnation_of(who)};
}

} // namespace tutti::detail
