#pragma once

#include "actors/cluster/coordinator/coordinator.hpp"
#include "actors/cluster/name_host.hpp"
#include "actors/cluster/shards/shard_host.hpp"
#include "actors/cluster/topics/topic_host.hpp"

namespace tutti::detail {

/// The actor through which a member takes part in the cluster services. It follows the coordinator
/// with the highest epoch, and runs a coordinator itself while it is the oldest member of the view.
class agent final : public service {
public:
  /// A process that is asked for this name starts its agent.
  static constexpr const char* published_as = "tutti.cluster";

  agent(std::shared_ptr<cluster_context> context, std::shared_ptr<local_shards> shards,
        std::shared_ptr<local_topics> topics, std::function<request_base()> view)
      : context_(std::move(context)), shard_state_(std::move(shards)),
        topic_state_(std::move(topics)), view_(std::move(view)) {}

  // These run in the actor too.

  void declare(const declaration& declared, const actor_interface& interface, const promise& end);
  name_host& names() { return hosts_->names; }

  /// Calls `then` once this member has no shard that another could take.
  void drain(std::function<void()> then);

private:
  struct hosts {
    hosts(agent& of, caf::scheduled_actor& self)
        : link(self.ctrl(), of.context_->node->self()),
          shards(of.context_, of.shard_state_, self, link),
          topics(of.context_, of.topic_state_, self, link), names(of.context_, self, link) {}

    coordinator_link link;
    shard_host shards;
    topic_host topics;
    name_host names;
  };

  void on_start(caf::scheduled_actor& self) override;
  void on_bytes(const actor_ptr& sender, const std::string& bytes) override;
  void on_change(const membership_change& change) override;

  void ask_for_view();
  void on_view(const membership_view& view, process_id oldest);
  void find_agent(process_id member, const std::function<void(const actor_ptr&)>& then);

  void obey(const actor_ptr& sender, note order);
  void follow(const actor_ptr& leader, std::uint64_t epoch);

  void prepare_member(process_id member);
  void command(process_id member, note order);
  void decide_soon();
  void resign();

  std::shared_ptr<cluster_context> context_;
  std::shared_ptr<local_shards> shard_state_;
  std::shared_ptr<local_topics> topic_state_;
  /// Does as `node::view`.
  std::function<request_base()> view_;
  caf::scheduled_actor* self_ = nullptr;
  std::optional<hosts> hosts_;

  bool awaits_view_ = false;
  bool view_is_stale_ = false;
  std::set<process_id> members_;
  std::optional<process_id> oldest_member_;

  bool is_draining_ = false;
  std::vector<std::function<void()>> after_draining_;

  std::optional<coordinator> coordinator_;
  /// The agents that the coordinator has found.
  std::map<process_id, actor_ptr> followers_;
  bool decision_due_ = false;
};

} // namespace tutti::detail
