#pragma once

#include "actors/cluster/shards/shard.hpp"

namespace tutti::detail {

/// This process's routes to the shards of one name. A message waits here while its shard has no
/// known owner, or moves. Any thread may send, and the rest is for the agent.
class placement : public std::enable_shared_from_this<placement> {
public:
  /// Asks for the handle of a shard at its owner, for `set_target`.
  using finder = std::function<void(std::uint32_t index, process_id owner, std::uint64_t version)>;

  placement(std::shared_ptr<cluster_context> context, std::string name, definition agreed,
            std::size_t max_waiting, finder find);

  const std::string& name() const { return name_; }
  const definition& defined() const { return defined_; }

  /// A `keyed_actor` that sends through these routes. A message without a key has the empty one.
  actor_ptr make_handle();

  void send(std::string_view key, caf::mailbox_element_ptr element);
  bool has_room(std::string_view key);

  /// For a message that has come to a shard which is no longer here.
  void reroute(keyed_message late);

  /// Without an owner, no member can take the shard.
  void set_owner(std::uint32_t index, std::optional<process_id> owner);

  /// Does nothing if the route has changed since `version`. Null asks again a little later.
  void set_target(std::uint32_t index, std::uint64_t version, const actor_ptr& target);

  /// Has the shard's messages wait from now on. Yields where they went before, which may be null,
  /// or nothing while a thread is still sending there.
  std::optional<actor_ptr> pause(std::uint32_t index);

  /// Fails what waits, and all that is sent later.
  void close(const fault& why);

  std::size_t waiting() const { return waiting_; }

private:
  struct route {
    std::mutex mutex;
    /// Unset while it is unknown, or the shard moves.
    std::optional<process_id> owner;
    bool is_homeless = false;
    /// Counts the changes of the two above.
    std::uint64_t version = 0;
    actor_ptr target;
    bool is_finding = false;
    /// Whether messages go to the target at once.
    bool is_open = false;
    /// How many threads are sending to the target.
    std::atomic<int> senders{0};
    std::vector<keyed_message> waiting;
  };

  using lock = std::unique_lock<std::mutex>;

  std::uint32_t shard_of(std::string_view key) const;
  void hold(std::uint32_t index, keyed_message next, lock& held);
  void seek(std::uint32_t index, duration delay = {});
  void fail_homeless(std::uint32_t index, std::uint64_t version);
  void fail(const std::vector<keyed_message>& lost, const fault& why);
  error failure(const fault& why) const;

  const std::shared_ptr<cluster_context> context_;
  const std::string name_;
  const definition defined_;
  const std::size_t max_waiting_;
  const finder find_;
  std::vector<route> routes_;
  std::atomic<std::size_t> waiting_{0};
  /// Written before `closed_` says so.
  fault why_closed_{};
  std::atomic<bool> closed_{false};
};

} // namespace tutti::detail
