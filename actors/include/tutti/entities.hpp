#pragma once

#include <tutti/detail/actor_slot.hpp>

#include <caf/actor.hpp>

#include <chrono>
#include <optional>

namespace tutti {

/// The most bytes in the key of an entity.
inline constexpr std::size_t longest_key = 1024;

/// What an entity or a singleton is told as it starts.
struct activation {
  /// Empty for a singleton.
  std::string key;

  /// Higher than that of each earlier activation with this name and key, anywhere in the job. Have
  /// your store refuse writes with a lower token than it has seen.
  std::uint64_t token = 0;

  /// What the previous activation has handed over in a planned move, if anything.
  std::optional<std::string> state;

  /// Call it as the actor exits, to give its successor a state. Unless it is being moved, this does
  /// nothing.
  void hand_over(std::string bytes) const;

  /// For the library's own use.
  caf::weak_actor_ptr shard;
};

/// Where and how entities or a singleton run.
struct placement_options {
  /// If it is not empty, only members with this role run them.
  std::string role;
  /// Entities move between members in so many groups. It must be equal on all members.
  std::uint32_t shards = 256;
  /// An entity that has had no message for so long is stopped.
  std::chrono::nanoseconds idle = std::chrono::minutes{2};
  /// How many messages may wait in this process for their owner. Further ones fail.
  std::size_t max_waiting = 65'536;
  /// Tokens start above this. If your store outlives the job, pass the highest one in it.
  std::uint64_t tokens_above = 0;
};

namespace detail {

enum class service_kind : std::uint8_t { single, entities, topic };

caf::strong_actor_ptr entity_handle(const caf::strong_actor_ptr& all, std::string key);

} // namespace detail

/// The entities of one name. It is a handle, and any thread or actor may use it.
template <class Handle = caf::actor>
class entity_set {
public:
  /// An empty set, whose handles are null.
  entity_set() = default;
  /// For the library's own use. `cluster::entities` makes a set.
  explicit entity_set(caf::strong_actor_ptr all) : all_(std::move(all)) {}

  /// A handle that reaches the entity with that key wherever it is, and starts it if need be. If
  /// the key is longer than `longest_key`, its messages fail.
  Handle operator[](std::string key) const {
    return caf::actor_cast<Handle>(detail::entity_handle(all_, std::move(key)));
  }

private:
  friend class cluster;

  caf::strong_actor_ptr all_;
};

} // namespace tutti
