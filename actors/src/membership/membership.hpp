#pragma once

#include "directory.hpp"
#include "membership/heartbeats.hpp"
#include "membership/quiescence.hpp"
#include "pinned_actor.hpp"

#include <tutti/membership.hpp>

namespace tutti::detail {

/// The actor that decides who is in the job, and alone changes the directory. Every line is told
/// all that has changed since the start when it is made, and from then on each piece of news. As
/// the heartbeats keep a ring of lines, all come to hear the same.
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
  void finish() { pulse_.stop(); }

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
  void handle(opened& message);
  void handle(tick& message);

  // -- For its parts ------------------------------------------------------------------------------

  /// Takes in news, if it is any, and passes it on to all but its `source`.
  void learn(record news, process_id source);

  /// Declares `peer` dead, unless its end is known, and ends its endpoint with `why`.
  void condemn(process_id peer, const fault& why);

private:
  void report(state_report& out) const override;

  void follow_up(const std::optional<record>& before, const record& now, process_id source);
  void note_end(process_id peer, standing how);
  void on_end(const record& gone, process_id source);
  void spread(const record& news, process_id source);
  void announce(membership_change::kind what, process_id who);
  bool has_majority() const;
  void expel(std::string cause);

  node_core& node_;
  directory& peers_;
  heartbeats pulse_{node_, *this};
  quiescence quiet_{node_, *this, pulse_};
  /// The cause for the endpoint of a process that we are declaring dead ourselves.
  const fault* own_verdict_ = nullptr;
  std::function<void()> on_loss_;
  std::uint64_t changes_ = 0;
  std::uint64_t news_sent_ = 0;
  bool stopping_ = false;
};

constexpr process public_form(process_id who) {
  return {rank_of(who), incarnation_of(who)};
}

} // namespace tutti::detail
