#pragma once

#include "actors/caf/forwarding_actor.hpp"
#include "actors/cluster/common/cluster_context.hpp"
#include "actors/cluster/common/note.hpp"

#include <tutti/cluster.hpp>

#include <unordered_map>

namespace tutti::detail {

struct keyed_message {
  std::string key;
  caf::mailbox_element_ptr element;
};

/// What the shards of one name have in common.
struct shard_type {
  std::shared_ptr<cluster_context> context;
  std::string name;
  decltype(declaration::spawn) spawn;
  /// Takes a message that has come to a shard which is no longer here.
  std::function<void(keyed_message)> reroute;
  std::atomic<std::uint64_t> running{0};
  std::atomic<std::uint64_t> activations{0};
};

/// The entities of one shard, while this process owns it. It starts an entity for its first
/// message, and never while the previous one with that key has yet to exit. Any thread may use it.
class shard final : public keyed_actor {
public:
  /// Gets the last token, and the states that were handed over.
  using end_handler = std::function<void(std::uint64_t, handed_states)>;

  shard(caf::actor_config& config, std::shared_ptr<shard_type> type, shard_entry granted)
      : keyed_actor(config), type_(std::move(type)), token_(granted.token),
        inherited_(std::move(granted.states)) {}

  static shard& of(const actor_ptr& handle) { return static_cast<shard&>(*handle->get()); }

  /// A null `element` only starts the entity.
  void take_keyed(std::string_view key, caf::mailbox_element_ptr element) override;

  /// Stops the entities that have had no message during so many calls.
  void stop_idle(std::uint8_t sweeps);

  /// Lets the entities handle the messages that have come, stops them, and then calls `then`.
  void release(end_handler then);

  /// Kills the entities that `release` still waits for.
  void hurry();

  /// As `release`, which it may follow, but it ends them at once.
  void abort(end_handler then);

  bool is_open() const;

  void hand_over(const std::string& key, std::string state);

private:
  enum class phase : std::uint8_t { open, releasing, aborting, ended };

  struct entity {
    /// Null while it is being spawned.
    actor_ptr actor;
    /// The messages that have come while it starts or stops.
    std::vector<caf::mailbox_element_ptr> waiting;
    bool stopping = false;
    std::uint8_t idle_sweeps = 0;
  };

  struct key_hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  using lock = std::unique_lock<std::mutex>;

  /// A message without a key only asks whether those before it have come.
  bool forward(caf::mailbox_element& element) override;

  void deliver(keyed_message next, lock& held);
  void activate(const std::string& key, lock& held);
  void stop(entity& each) const;
  void on_exit(const std::string& key);
  void await_lease();
  void end_if_empty(lock& held);

  const std::shared_ptr<shard_type> type_;

  mutable std::mutex mutex_;
  phase phase_ = phase::open;
  std::uint64_t token_;
  std::unordered_map<std::string, entity, key_hash, std::equal_to<>> entities_;
  /// What has come while this process had no lease.
  std::deque<keyed_message> unleased_;
  /// A state is dropped when its entity would have been idle.
  handed_states inherited_;
  std::uint64_t sweeps_since_grant_ = 0;
  handed_states bequeathed_;
  end_handler on_end_;
};

} // namespace tutti::detail
