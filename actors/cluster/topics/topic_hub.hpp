#pragma once

#include "actors/caf/forwarding_actor.hpp"
#include "actors/caf/message_copies.hpp"
#include "actors/cluster/common/cluster_context.hpp"
#include "actors/cluster/common/note.hpp"

#include <tutti/topic.hpp>

#include <deque>

namespace tutti::detail {

/// Passes a topic's messages to the subscribers of this process. A subscriber's mailbox gets only a
/// window of them, and the rest waits here, where it can be dropped. Any thread may use it.
class topic_hub final : public keyed_actor {
public:
  /// `on_demand` hears when `wanted` has changed by itself. It must not call the hub.
  topic_hub(caf::actor_config& config, std::shared_ptr<cluster_context> context, std::string name,
            std::function<void()> on_demand)
      : keyed_actor(config), context_(std::move(context)), name_(std::move(name)),
        on_demand_(std::move(on_demand)) {}

  static topic_hub& of(const actor_ptr& handle) { return static_cast<topic_hub&>(*handle->get()); }

  /// The key of a message before which the publisher has dropped so many.
  static std::string key_for(std::uint64_t dropped) {
    return dropped != 0 ? std::to_string(dropped) : "";
  }

  /// A subscriber that holds publishers back keeps `element`, and so its sender's credit.
  void take_keyed(std::string_view key, caf::mailbox_element_ptr element) override;

  /// Tells all subscribers of a gap, after the messages that wait. 0 stands for an unknown size.
  void note_gap(std::uint64_t dropped);

  /// Replaces the actor's subscription, if it has one.
  std::optional<fault> add(const actor_ptr& actor, when_slow policy, std::size_t most_unconsumed);
  void remove(caf::actor_id id);
  void remove_all(bool tell_them);

  demand wanted() const;
  bool has_room() const override { return is_full_ == 0; }

  std::size_t subscribers() const { return count_; }
  std::uint64_t dropped() const { return dropped_; }

private:
  struct queued {
    caf::message contents;
    std::shared_ptr<caf::mailbox_element> credit;
    /// The gap before it, if there is one.
    std::optional<std::uint64_t> gap;
  };

  /// What a subscriber's thread tells the hub.
  struct progress {
    std::atomic<std::uint64_t> consumed{0};
    std::atomic<bool> wakes_hub{false};
  };

  struct subscriber {
    actor_ptr actor;
    when_slow policy{};
    std::size_t window = 0;
    std::size_t most_queued = 0;
    std::deque<queued> queue;
    std::uint64_t delivered = 0;
    /// A gap that the next message is to carry.
    std::optional<std::uint64_t> gap;
    bool is_full = false;
    bool is_removed = false;
    std::shared_ptr<progress> seen = std::make_shared<progress>();
  };

  using lock = std::unique_lock<std::mutex>;

  void add_gap(std::uint64_t dropped);
  void queue_for(subscriber& to, queued next);
  void pump(subscriber& to);
  void pump_all();
  void deliver(subscriber& to, message_copies& copies, std::optional<std::uint64_t> gap);
  void tell(const subscriber& to, std::uint64_t dropped, bool removed) const;
  void sweep(lock& held);

  const std::shared_ptr<cluster_context> context_;
  const std::string name_;
  const std::function<void()> on_demand_;

  mutable std::mutex mutex_;
  std::vector<std::unique_ptr<subscriber>> all_;
  /// The actors whose exits are watched, which outlasts their subscriptions.
  std::set<caf::actor_id> watched_;
  bool any_removed_ = false;
  /// How many subscribers hold the publishers back now.
  std::atomic<int> is_full_{0};
  std::atomic<std::size_t> count_{0};
  std::atomic<std::uint64_t> dropped_{0};
};

} // namespace tutti::detail
