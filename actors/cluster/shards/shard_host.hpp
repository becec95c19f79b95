#pragma once

#include "actors/cluster/common/coordinator_link.hpp"
#include "actors/cluster/shards/local_shards.hpp"

namespace tutti::detail {

/// Carries out the coordinator's orders about shards and routes in this process. It runs in the
/// agent.
class shard_host {
public:
  shard_host(std::shared_ptr<cluster_context> context, std::shared_ptr<local_shards> state,
             caf::scheduled_actor& agent, coordinator_link& link)
      : context_(std::move(context)), state_(std::move(state)), agent_(agent), link_(link) {}

  /// Takes up a name that the coordinator has accepted. Null if the node is stopping.
  actor_ptr add(const declaration& declared, const definition& agreed);

  /// Tells a new coordinator of all names and shards here.
  void declare_all();

  /// Takes `grant`, `routes`, `pause` or `release`.
  void obey(note order);

private:
  using lock = std::unique_lock<std::mutex>;

  void take(const std::string& name, local_shards::of_name& here, std::vector<shard_entry> granted);
  void release(const std::string& name, std::uint32_t index, const actor_ptr& owned);
  void on_released(const std::string& name, shard_entry ended);
  void pause(const std::shared_ptr<placement>& routes, std::uint32_t index, std::uint64_t epoch);
  void find(const std::string& name, std::uint32_t index, process_id owner, std::uint64_t version);
  void sweep(const std::string& name);

  std::shared_ptr<cluster_context> context_;
  std::shared_ptr<local_shards> state_;
  caf::scheduled_actor& agent_;
  coordinator_link& link_;
};

} // namespace tutti::detail
