#pragma once

#include "actors/cluster/agent.hpp"

namespace tutti::detail {

/// What a `cluster` handle refers to. It passes users' calls to the agent, and ends the services
/// when the node stops. Any thread may make those calls.
class cluster_core final : public remote_extension,
                           public std::enable_shared_from_this<cluster_core> {
public:
  /// What has to end before this member gives its shards away.
  struct front_end {
    virtual ~front_end() = default;
    /// Drops `open` once it has ended.
    virtual void drain(std::shared_ptr<void> open) = 0;
  };

  /// Starts the agent, unless the node has stopped.
  static std::shared_ptr<cluster_core> start(courier& mail, membership& members);

  explicit cluster_core(std::shared_ptr<cluster_context> context) : context_(std::move(context)) {}

  const std::shared_ptr<cluster_context>& context() const { return context_; }

  /// The one front end, which `make` makes at the first call.
  std::shared_ptr<front_end> front(function_ref<std::shared_ptr<front_end>()> make);

  void add_roles(const std::vector<std::string>& roles);
  request_base declare(declaration declared, actor_slot into, deadline limit);
  request_base publish(std::string name, offered_actor offered);
  void unpublish(std::string name);
  request_base look_up(std::string name, actor_slot into, deadline limit);
  request_base drain(deadline limit);

private:
  void close(std::shared_ptr<void> open) override;
  void count(statistics_query& out) override;
  void list_pending(pending_list& out) override;

  void in_agent(std::function<void(agent&)> task) const;
  void leave_when_all_is_sent(const promise& end, time_point limit);

  const std::shared_ptr<cluster_context> context_;
  const std::shared_ptr<local_shards> shards_ = std::make_shared<local_shards>();
  const std::shared_ptr<local_topics> topics_ = std::make_shared<local_topics>();
  /// Only tasks that run in the agent may use it.
  agent* agent_ = nullptr;

  std::mutex mutex_;
  std::set<std::string> roles_;
  std::weak_ptr<front_end> front_;
};

} // namespace tutti::detail
