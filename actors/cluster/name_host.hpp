#pragma once

#include "actors/cluster/common/cluster_context.hpp"
#include "actors/cluster/common/coordinator_link.hpp"

namespace tutti::detail {

/// Publishes and looks up the names that hold in the whole job. The coordinator knows only which
/// member has each. It runs in the agent.
class name_host {
public:
  name_host(std::shared_ptr<cluster_context> context, caf::scheduled_actor& agent,
            coordinator_link& link)
      : context_(std::move(context)), agent_(agent), link_(link) {}

  void publish(const std::string& name, const offered_actor& offered, const promise& end);
  void unpublish(const std::string& name);
  void look_up(const std::string& name, const actor_interface& wanted, const promise& end);

  /// Tells a new coordinator of all names here.
  void declare_all();

private:
  struct claim {
    actor_ptr actor;
    bool is_granted = false;
  };

  bool has(const std::string& name, caf::actor_id id) const;
  void on_granted(const std::string& name, const offered_actor& offered);

  std::shared_ptr<cluster_context> context_;
  caf::scheduled_actor& agent_;
  coordinator_link& link_;
  std::map<std::string, claim> claims_;
};

} // namespace tutti::detail
