#pragma once

#include "actors/core/operation.hpp"
#include "actors/membership/poller_channel.hpp"
#include "actors/messaging/endpoint_table.hpp"
#include "transports/interface/frame.hpp"

#include <set>

namespace tutti::detail {

class heartbeats;
class membership;

/// Takes a node off the network and back. It waits until all its peers answer, since it has no vote
/// afterwards to remove one that is frozen. It then makes sure that a process that stays awake has
/// the news, since those that go quiet at the same time cannot pass it on. That of the first poller
/// takes the calls, and has the others part and listen when it does.
class quiescence {
public:
  /// A quiesce, or without `leave` a resume.
  struct call final : operation {
    call(node_context& home, membership& keeper, std::optional<duration> asked);
    std::string describe() const override { return leave ? "quiesce" : "resume"; }

    std::optional<duration> leave;
  };

  quiescence(node_context& node, endpoint_table& endpoints, membership& owner, heartbeats& pulse,
             poller_channel& pollers)
      : node_(node), endpoints_(endpoints), owner_(owner), pulse_(pulse), pollers_(pollers) {}

  /// Whether the node has stopped listening and dialling.
  bool closed() const { return phase_ >= phase::parting; }

  void start(call& op);

  /// The node is stopping, and needs its lines for that.
  void close();

  void on_connected(endpoint& line) const;
  void on_frame(process_id peer, const frame_header& header);

  /// An order of the first poller, or an answer to one.
  void hear(const poller_channel::word& said);

  /// The first poller has changed this process's record.
  void follow(const record& own);

  /// Follows every event that may have ended a phase.
  void advance();

private:
  enum class phase : std::uint8_t { awake, checking, handing_over, parting, asleep };

  void check(duration leave);
  void hand_over();
  void abandon();
  void resume(call& op);
  void end_resuming();
  std::optional<fault> listen();
  template <class Order>
  void order();
  void turn(duration leave);
  void wake(const fault& for_waiters);
  void part();
  void finish();
  bool somebody_may_answer() const;

  node_context& node_;
  endpoint_table& endpoints_;
  membership& owner_;
  heartbeats& pulse_;
  poller_channel& pollers_;
  phase phase_ = phase::awake;
  bool stopping_ = false;
  duration leave_{};
  std::uint32_t turns_ = 0;
  linked_list<posted_entry> waiters_;
  /// The peers that have yet to show that they are not frozen.
  std::set<process_id> unchecked_;

  /// Counts the orders. Only the latest is answered.
  std::uint32_t round_ = 0;
  std::size_t answers_due_ = 0;
  bool owes_answer_ = false;
  /// Whether the other pollers are starting to listen, and the first reason why one could not.
  bool resuming_ = false;
  std::optional<fault> refusal_;
  /// The call that asked for that, unless it was cancelled, and those that have come since.
  linked_list<posted_entry> resumer_;
  linked_list<posted_entry> later_calls_;

  deferred_task closing_{[this] { finish(); }};
};

} // namespace tutti::detail
