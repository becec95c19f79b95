#pragma once

#include <tutti/entities.hpp>
#include <tutti/remote.hpp>
#include <tutti/topic.hpp>

namespace tutti {

namespace detail {
class client_core;
} // namespace detail

/// How a client finds a job.
struct client_options {
  /// HOST:PORT of members that serve clients, with commas between them. A name may stand for many.
  std::string address;
  /// The clients' secret.
  std::string secret;
  /// A file that holds it instead.
  std::string secret_file;
  /// For how long `connect`, a look-up or a message waits while no member can be reached.
  std::chrono::nanoseconds connect_timeout = std::chrono::seconds{30};
  /// A member that is silent for so long is left for another.
  std::chrono::nanoseconds liveness_timeout = std::chrono::seconds{8};
};

/// A connection to a job from outside. It reaches what the members have offered to clients, through
/// one member at a time, and its handles keep working when it moves to another. It is a handle, and
/// any thread may use it. Destroying the last copy closes it.
class client {
public:
  /// Blocks until a member has let it in. The actor system must have been through `prepare`, and
  /// must outlive the client.
  static result<client> connect(caf::actor_system& system, const client_options& options);

  /// For the library's own use.
  client(std::shared_ptr<node> alone, std::shared_ptr<detail::client_core> core)
      : core_(std::move(core)), node_(std::move(alone)) {}

  /// Yields the actor or singleton that is offered under `name`, or fails with `not_found`.
  template <class Handle = caf::actor>
  request<Handle> lookup(std::string name, deadline limit = {}) const {
    return request<Handle>{find(std::move(name), detail::service_kind::single,
                                detail::actor_slot::make<Handle>(system()), limit)};
  }

  /// The same for entities.
  template <class Handle = caf::actor>
  request<entity_set<Handle>> entities(std::string name, deadline limit = {}) const {
    return request<entity_set<Handle>>{
        find(std::move(name), detail::service_kind::entities,
             detail::slot_for<entity_set<Handle>>(system().message_types<Handle>()), limit)};
  }

  /// The same for a topic. A client's subscribers cannot hold publishers back.
  template <class T>
  request<tutti::topic<T>> topic(std::string name, deadline limit = {}) const {
    return request<tutti::topic<T>>{
        find(std::move(name), detail::service_kind::topic,
             detail::slot_for<tutti::topic<T>>(detail::topic_interface<T>(system())), limit)};
  }

  /// See `node::when_room`.
  template <class Handle>
  request<void> when_room(const Handle& to, deadline limit = {}) const {
    return node_->when_room(to, limit);
  }

  /// See `node::on_warning`. The log tells of each connection that is lost.
  void on_warning(warning_handler handler) const { node_->on_warning(std::move(handler)); }

  /// See `node::on_dead_letters`.
  void on_dead_letters(dead_letter_handler handler) const {
    node_->on_dead_letters(std::move(handler));
  }

  /// The actor system that hosts the client.
  caf::actor_system& system() const { return node_->system(); }

  /// Delivers what was sent, if a member is connected, and hangs up. Later messages fail.
  result<void> close() const { return node_->stop(); }

private:
  detail::request_base find(std::string name, detail::service_kind kind, detail::actor_slot into,
                            deadline limit) const;

  std::shared_ptr<detail::client_core> core_;
  /// A job of one, which lends the client its poller.
  std::shared_ptr<node> node_;
};

} // namespace tutti
