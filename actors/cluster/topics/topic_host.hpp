#pragma once

#include "actors/cluster/common/coordinator_link.hpp"
#include "actors/cluster/topics/member_topic.hpp"

namespace tutti::detail {

/// The topics that this process has opened. Only the agent changes the list, and holds the mutex
/// for that. Others may read it with the mutex, or close it.
struct local_topics {
  struct opened {
    actor_ptr port;
    definition defined;
  };

  void close();
  bool any_message_waits();
  void count(statistics_query& out);
  void list_pending(pending_list& out);

  std::mutex mutex;
  std::map<std::string, opened> names;
  bool closed = false;
};

/// Connects this process's topics with the coordinator. It runs in the agent.
class topic_host {
public:
  topic_host(std::shared_ptr<cluster_context> context, std::shared_ptr<local_topics> state,
             caf::scheduled_actor& agent, coordinator_link& link)
      : context_(std::move(context)), state_(std::move(state)), agent_(agent), link_(link) {}

  /// Takes up a name that the coordinator has accepted. Null if the node is stopping.
  actor_ptr add(const std::string& name, const definition& agreed);

  /// Tells a new coordinator of all topics here.
  void declare_all();

  /// Takes `all_demands` or `new_demands`.
  void obey(const note& order);

private:
  member_topic& port_of(const std::string& name) const {
    return member_topic::of(state_->names.at(name).port);
  }
  void announce_demand(const std::string& name, const promise& end);

  std::shared_ptr<cluster_context> context_;
  std::shared_ptr<local_topics> state_;
  caf::scheduled_actor& agent_;
  coordinator_link& link_;
};

} // namespace tutti::detail
