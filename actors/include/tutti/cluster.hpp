#pragma once

// What a job offers beyond handles: names, singletons, entities, topics and a port for clients.

#include <tutti/entities.hpp>
#include <tutti/remote.hpp>
#include <tutti/topic.hpp>

namespace tutti {

/// Where a member listens for clients, and whom it lets in.
struct serving_options {
  /// With 0, the system chooses.
  std::uint16_t port = 0;
  /// As the setting of that name. If it is empty, all interfaces listen.
  std::string interface;
  /// The clients' secret. It must differ from the job's.
  std::string secret;
  /// A file that holds it instead.
  std::string secret_file;
  /// Further clients are refused, and try the other members.
  std::size_t max_clients = 1024;
};

namespace detail {

class cluster_core;

/// One call of `cluster::entities`, `singleton` or `topic`, or of a `find_` form.
struct declaration {
  std::string name;
  service_kind kind{};
  placement_options options;
  /// Spawns the actor, which waits for its first message. Empty if the caller runs none.
  std::function<caf::strong_actor_ptr(caf::actor_system&, activation)> spawn;
};

/// What clients reach under one name.
struct client_offer {
  service_kind kind{};
  actor_interface interface;
  caf::strong_actor_ptr target;
  /// For a topic: whether a message has its type.
  bool (*accepts)(const caf::message&) = nullptr;
};

} // namespace detail

/// A node's part in the job's services. It is a handle, and any thread or actor may use it. A call
/// fails with `wrong_interface` if the job has its name for something else.
class cluster {
public:
  /// Gives this member the `roles`, for the calls that follow.
  static cluster of(const node& member, const std::vector<std::string>& roles = {});

  // -- Names --------------------------------------------------------------------------------------

  /// Gives a local actor a name in the whole job, and keeps it alive, until it exits or `unpublish`
  /// is called. It fails if another actor has that name.
  template <class Handle>
  request<void> publish(std::string name, const Handle& actor) const {
    return start_publish(std::move(name), caf::actor_cast<caf::strong_actor_ptr>(actor),
                         system().message_types<Handle>());
  }

  /// Removes a name that this member has published.
  void unpublish(std::string name) const;

  /// Yields the actor that any member has published under `name`, once one has.
  template <class Handle = caf::actor>
  request<Handle> lookup(std::string name, deadline limit = {}) const {
    return request<Handle>{
        start_lookup(std::move(name), detail::actor_slot::make<Handle>(system()), limit)};
  }

  // -- Singletons and entities --------------------------------------------------------------------

  /// Offers to run the entities of that name, and yields them. Each is spawned as
  /// `system.spawn(function, activation)`, and `Handle` must be what that returns.
  template <class Handle = caf::actor, class Function>
  request<entity_set<Handle>> entities(std::string name, Function function,
                                       placement_options options = {}) const {
    return request<entity_set<Handle>>{declare(
        {std::move(name), kind::entities, std::move(options), spawner<Handle>(std::move(function))},
        slot_for_set<Handle>(), {})};
  }

  /// Yields the entities of that name once a member has offered them, and runs none of them.
  template <class Handle = caf::actor>
  request<entity_set<Handle>> find_entities(std::string name, deadline limit = {}) const {
    return request<entity_set<Handle>>{
        declare({std::move(name), kind::entities}, slot_for_set<Handle>(), limit)};
  }

  /// Offers to run the job's one actor of that name, and yields a handle that follows it. It starts
  /// at once, and is never idle. The rest is as for `entities`.
  template <class Handle = caf::actor, class Function>
  request<Handle> singleton(std::string name, Function function,
                            placement_options options = {}) const {
    return request<Handle>{declare(
        {std::move(name), kind::single, std::move(options), spawner<Handle>(std::move(function))},
        detail::actor_slot::make<Handle>(system()), {})};
  }

  /// Yields such a handle once a member has offered that singleton, and does not run it.
  template <class Handle = caf::actor>
  request<Handle> find_singleton(std::string name, deadline limit = {}) const {
    return request<Handle>{declare({std::move(name), kind::single},
                                   detail::actor_slot::make<Handle>(system()), limit)};
  }

  // -- Topics -------------------------------------------------------------------------------------

  /// Yields the topic of that name.
  template <class T>
  request<tutti::topic<T>> topic(std::string name, deadline limit = {}) const {
    return request<tutti::topic<T>>{
        declare({std::move(name), kind::topic},
                detail::slot_for<tutti::topic<T>>(detail::topic_interface<T>(system())), limit)};
  }

  // -- Clients ------------------------------------------------------------------------------------

  /// Lets this member's clients reach an actor, a singleton or one entity under `name`, in place of
  /// what had that name before.
  template <class Handle>
  void offer(std::string name, const Handle& actor) const {
    add_offer(std::move(name), {kind::single, system().message_types<Handle>(),
                                caf::actor_cast<caf::strong_actor_ptr>(actor)});
  }

  /// The same for all entities of a set.
  template <class Handle>
  void offer(std::string name, const entity_set<Handle>& all) const {
    add_offer(std::move(name), {kind::entities, system().message_types<Handle>(), all.all_});
  }

  /// The same for a topic, which clients can then subscribe and publish to.
  template <class T>
  void offer(std::string name, const tutti::topic<T>& news) const {
    add_offer(std::move(name),
              {kind::topic, detail::topic_interface<T>(system()), news.port_,
               [](const caf::message& given) { return given.match_elements<T>(); }});
  }

  /// Listens for clients, and yields the port. Make the offers first.
  request<std::uint16_t> serve_clients(const serving_options& options) const;

  // -- Leaving ------------------------------------------------------------------------------------

  /// Sends this member's clients to the others, hands its singletons and entities over, and then
  /// begins to stop the node. What no other member can take ends with the node. A deadline does not
  /// call it off.
  request<void> drain(deadline limit = {}) const;

private:
  using kind = detail::service_kind;

  explicit cluster(std::shared_ptr<detail::cluster_core> core) : core_(std::move(core)) {}

  template <class Handle, class Function>
  static auto spawner(Function function) {
    return [function = std::move(function)](caf::actor_system& host, activation given) {
      Handle made = host.spawn<caf::lazy_init>(function, std::move(given));
      return caf::actor_cast<caf::strong_actor_ptr>(std::move(made));
    };
  }

  template <class Handle>
  detail::actor_slot slot_for_set() const {
    return detail::slot_for<entity_set<Handle>>(system().message_types<Handle>());
  }

  caf::actor_system& system() const;
  request<void> start_publish(std::string name, caf::strong_actor_ptr actor,
                              detail::actor_interface offered) const;
  detail::request_base start_lookup(std::string name, detail::actor_slot into,
                                    deadline limit) const;
  detail::request_base declare(detail::declaration what, detail::actor_slot into,
                               deadline limit) const;
  void add_offer(std::string name, detail::client_offer what) const;

  std::shared_ptr<detail::cluster_core> core_;
};

} // namespace tutti
