#pragma once

#include <tutti/request.hpp>
#include <tutti/settings.hpp>

#include <functional>
#include <memory>

namespace caf {
class actor;
class actor_system;
class actor_system_config;
} // namespace caf

namespace tutti {

namespace detail {
class node_core;
} // namespace detail

/// Readies the configuration of an actor system that will host a node. Call it before the system
/// is made.
void prepare(caf::actor_system_config& config);

/// Names the handler of an active message.
enum class handler_id : std::uint32_t {};

/// Called with the sender and the payload, which is valid only during the call. It runs as a
/// request's callback does: it must not block or throw.
using active_handler = std::function<void(rank source, std::span<const std::byte> payload)>;

/// The largest payload of an active message.
inline constexpr byte_count max_active_message{16 << 10};

/// This process's place in a job. It owns the poller and the actors that move messages, and stops
/// them when it is destroyed. Any thread may call any method.
class node {
public:
  /// Joins the job, and blocks until all its ranks have. Given no settings, it uses
  /// `settings::from_environment()`. Given no actor system, it makes its own; one that is given
  /// must have been through `prepare`, and must outlive the node.
  static result<node> start();
  static result<node> start(const settings& values);
  static result<node> start(caf::actor_system& system);
  static result<node> start(caf::actor_system& system, const settings& values);

  explicit node(std::shared_ptr<detail::node_core> core) : core_(std::move(core)) {}
  node(node&&) noexcept = default;
  node& operator=(node&& other) noexcept;
  ~node();

  tutti::rank rank() const;
  int size() const;

  /// Cancels posted receives, delivers what was sent, and closes every endpoint. It gives up on a
  /// peer after `stop_timeout`, and returns that as an error. Later operations fail with `stopped`.
  result<void> stop();

  /// Sets the handler of the active messages `id`, or removes it if `handler` is empty.
  void set_handler(handler_id id, active_handler handler) const;

  /// Sends an active message. The request ends when the peer has found the handler, or with
  /// `unknown_handler`. Active messages to one peer are handled in the order sent.
  template <detail::readable Buffer>
  request<detail::handed_back_t<Buffer>> send_active(tutti::rank to, handler_id id, Buffer&& data,
                                                     deadline limit = {}) const {
    return request<detail::handed_back_t<Buffer>>{
        start_active(to, id, detail::lend(std::forward<Buffer>(data)), limit)};
  }

  /// The actor system that hosts the node. The node's own lives as long as the node, whose
  /// destructor waits for the actors in it.
  caf::actor_system& system() const;

  /// The receive pool. Like every actor of a node it can be monitored, and answers
  /// `caf::get_atom` with its counters as a `caf::settings`.
  caf::actor pool_actor() const;

  /// The endpoint for `peer`, or a null handle if there is none now.
  caf::actor endpoint_actor(tutti::rank peer) const;

private:
  friend class detail::node_core;

  detail::request_base start_active(tutti::rank to, handler_id id, detail::loan data,
                                    deadline limit) const;

  std::shared_ptr<detail::node_core> core_;
};

} // namespace tutti
