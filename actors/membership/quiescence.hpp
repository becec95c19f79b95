#pragma once

#include "actors/core/operation.hpp"
#include "actors/membership/failure_detection/failure_detector.hpp"
#include "actors/membership/poller_channel.hpp"
#include "actors/messaging/endpoint_table.hpp"
#include "transports/interface/frame.hpp"

#include <set>

namespace tutti::detail {

/// Takes a node off the network and back. It first waits until all peers answer, since afterwards
/// it has no vote to remove a frozen one. It then makes sure that an awake member knows of the
/// quiesce, since members that quiesce at the same time cannot pass that on. The first poller's
/// takes the user's calls, and orders the other pollers to disconnect and to listen again.
class quiescence {
public:
  struct client {
    virtual ~client() = default;
    /// Enters this process's changed record into the directory, and tells the other members.
    virtual void publish(record own) = 0;
    /// The node listens and dials again.
    virtual void on_resume(duration leave) = 0;
  };

  /// A quiesce, or without `leave` a resume.
  struct call final : control_call {
    call(node_context& context, operation_owner& actor, std::optional<duration> asked)
        : control_call(context, &actor, envelope::any_peer, asked ? "quiesce" : "resume"),
          leave(asked) {}

    std::optional<duration> leave;
  };

  quiescence(node_context& node, endpoint_table& endpoints, operation_owner& actor, client& owner,
             failure_detector& detector, poller_channel& pollers)
      : node_(node), endpoints_(endpoints), actor_(actor), owner_(owner), detector_(detector),
        pollers_(pollers) {}

  void start(call& op);

  /// The node is stopping, and needs its channels for that.
  void close();

  void on_connected(endpoint& target) const;
  void on_frame(process_id peer, const frame_header& header);

  /// Takes an order of the first poller, or an answer to one.
  void hear(const poller_channel::message& content);

  /// The first poller has changed this process's record.
  void follow(const record& own);

  /// Call it after every event that may have ended a phase.
  void advance();

private:
  enum class phase : std::uint8_t { awake, checking, handing_over, disconnecting, asleep };

  /// Whether the node has stopped listening and dialling.
  bool closed() const { return phase_ >= phase::disconnecting; }
  void check(duration leave);
  void hand_over();
  void abandon();
  void resume(call& op);
  void end_resuming();
  std::optional<fault> listen();
  template <class Order>
  void order();
  void publish_turn(duration leave);
  void wake(const fault& for_waiters);
  void disconnect();
  void finish();
  bool somebody_may_answer() const;

  node_context& node_;
  endpoint_table& endpoints_;
  operation_owner& actor_;
  client& owner_;
  failure_detector& detector_;
  poller_channel& pollers_;
  phase phase_ = phase::awake;
  bool stopping_ = false;
  duration leave_{};
  std::uint32_t turns_ = 0;
  linked_list<operation> waiters_;
  /// The peers that have yet to show that they are not frozen.
  std::set<process_id> unchecked_;

  /// Numbers the orders to the other pollers. Only answers to the latest count.
  std::uint32_t round_ = 0;
  std::size_t answers_due_ = 0;
  bool owes_answer_ = false;
  /// Whether the other pollers are starting to listen, and the first reason why one could not.
  bool resuming_ = false;
  std::optional<fault> refusal_;
  /// The resume that is under way, unless it was cancelled, and the calls that wait behind it.
  linked_list<operation> resumer_;
  linked_list<operation> later_calls_;

  deferred_task closing_{[this] { finish(); }};
};

} // namespace tutti::detail
