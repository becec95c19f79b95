#pragma once

#include "actors/cluster/topics/topic_port.hpp"

namespace tutti::detail {

/// A member's end of a topic. It sends each message to the hub of every process that subscribes,
/// and keeps a backlog for one that has no room.
class member_topic final : public topic_port {
public:
  /// Each hook is run in the agent.
  struct hooks {
    /// Tells the coordinator what the hub wants. The promise may be empty.
    std::function<void(promise)> announce_demand;
    /// Asks for `set_demands`.
    std::function<void()> ask_for_demands;
    /// Asks for `set_hub`.
    std::function<void(process_id)> find_hub;
  };

  member_topic(caf::actor_config& config, const std::shared_ptr<cluster_context>& context,
               std::string name, hooks agent);

  static member_topic& of(const actor_ptr& handle) {
    return static_cast<member_topic&>(*handle->get());
  }

  request_base publish(caf::message contents) override;
  bool has_room() const override { return held_back_ == 0; }

  /// If the list is `complete`, the other processes want nothing.
  void set_demands(const std::map<process_id, demand>& demands, bool complete);

  /// Null asks again a little later.
  void set_hub(process_id member, const actor_ptr& found);

  void close();

  bool publishes() const { return publishes_; }
  std::uint64_t published() const { return published_; }
  std::size_t waiting() const { return waiting_; }

private:
  /// Its request ends when all copies of this are gone.
  struct held_back;

  struct waiting_message {
    caf::message contents;
    std::shared_ptr<held_back> request;
  };

  struct route {
    bool is_lossless = false;
    actor_ptr hub;
    /// Whether the hub is being found, or has been asked for room.
    bool awaits = false;
    std::deque<waiting_message> backlog;
    /// How many were dropped before the first of the backlog.
    std::uint64_t dropped = 0;
  };

  using lock = std::unique_lock<std::mutex>;

  bool can_hold_back() const override { return true; }
  void announce_demand(promise end) override;

  void spread(const caf::message& contents, function_ref<std::shared_ptr<held_back>()> hold);
  void pump(process_id member, route& way);
  void on_room(process_id member, bool has_ended);

  const hooks agent_;

  std::mutex mutex_;
  bool closed_ = false;
  bool knows_demands_ = false;
  /// What has been published before that.
  std::deque<waiting_message> unrouted_;
  std::map<process_id, route> routes_;
  std::atomic<bool> publishes_{false};
  std::atomic<std::size_t> held_back_{0};
  std::atomic<std::size_t> waiting_{0};
  std::atomic<std::uint64_t> published_{0};
};

} // namespace tutti::detail
