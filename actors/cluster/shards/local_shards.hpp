#pragma once

#include "actors/cluster/shards/placement.hpp"

namespace tutti::detail {

/// What this process has of the job's singletons and entities. Only the agent changes the names,
/// and holds the mutex for that. Others may read them with it, or close them.
struct local_shards {
  struct of_name {
    std::shared_ptr<placement> routes;
    /// Null unless this process offers to run its shards.
    std::shared_ptr<shard_type> type;
    duration idle{};
    std::map<std::uint32_t, actor_ptr> shards;
    bool is_swept = false;
    std::uint64_t shards_taken = 0;
    std::uint64_t shards_released = 0;
  };

  /// Fails the messages that wait and kills the actors. It keeps `open` until all have exited.
  void close(const fault& why, const std::shared_ptr<void>& open);

  bool any_message_waits();
  void count(statistics_query& out, duration lease);
  void list_pending(pending_list& out);

  std::mutex mutex;
  std::map<std::string, of_name> names;
  bool closed = false;
};

} // namespace tutti::detail
