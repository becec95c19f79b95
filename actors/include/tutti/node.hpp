#pragma once

#include <tutti/counters.hpp>
#include <tutti/membership.hpp>
#include <tutti/pollers.hpp>
#include <tutti/request.hpp>
#include <tutti/settings.hpp>

#include <chrono>
#include <functional>
#include <memory>

namespace caf {
class actor;
class actor_system;
class actor_system_config;
class message;
} // namespace caf

namespace tutti {

namespace detail {
class courier;
class poller_assembly;
} // namespace detail

class buffer;

template <class Handle = caf::actor>
class group;

/// Readies the configuration of an actor system that will host a node. Call it before the system
/// is made. Unless the configuration chooses a scheduler, the system gets Tutti's.
void prepare(caf::actor_system_config& config);

/// Names the handler of an active message.
enum class handler_id : std::uint32_t {};

/// Called with the sender and the payload, which is valid only during the call. It runs as a
/// request's callback does: it must not throw.
using active_handler = std::function<void(rank source, std::span<const std::byte> payload)>;

/// The largest payload of an active message.
inline constexpr byte_count max_active_message{16 << 10};

/// Called with the reason why `count` messages, which had no sender to tell, were not delivered.
using dead_letter_handler = std::function<void(const error& why, std::uint64_t count)>;

/// Called with one line of the node's log. See `node::on_warning`.
using warning_handler = std::function<void(const std::string& text)>;

/// This process's place in a job. It owns the pollers and the actors that move messages, and stops
/// them when it is destroyed. Any thread may call any method.
class node {
public:
  /// Joins the job that `settings::from_environment()` describes, and blocks until all its ranks
  /// have. The node makes its own actor system.
  static result<node> start();
  /// The same, with the given settings.
  static result<node> start(const settings& values);
  /// The same, in an actor system that has been through `prepare` and outlives the node.
  static result<node> start(caf::actor_system& system);
  /// The same, with both given.
  static result<node> start(caf::actor_system& system, const settings& values);

  /// For the library's own use. Call `start` to make a node.
  explicit node(std::shared_ptr<detail::poller_assembly> assembly)
      : assembly_(std::move(assembly)) {}
  /// Takes over another node, which may then only be destroyed or assigned to.
  node(node&&) noexcept = default;
  /// Stops the present node, and takes over `other`.
  node& operator=(node&& other) noexcept;
  ~node();

  /// This process's rank in the job.
  tutti::rank rank() const;

  /// One more than the highest rank that has joined so far.
  int size() const;

  /// The place of each poller, by its `poller_id`. See `communicator::duplicate`.
  std::vector<poller_place> pollers() const;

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
        start_active(to, id, detail::untyped(std::forward<Buffer>(data)), limit)};
  }

  // -- Membership ---------------------------------------------------------------------------------

  /// How many processes had this rank before this one.
  std::uint32_t incarnation() const;

  /// The processes that have neither left nor died, as far as this one knows, by rank.
  std::vector<process> members() const;

  /// Yields the current view, once a majority has agreed on every change that this process has
  /// heard of, and this process holds a lease.
  request<membership_view> view(deadline limit = {}) const;

  /// For how much longer no other member can go on without this process. It is renewed at each
  /// beat, and is 0 while the process is quiesced, or was held up and has yet to hear from the
  /// majority.
  std::chrono::nanoseconds lease_left() const;

  /// The setting `address` for a process that is to join the job through this one: HOST:PORT for
  /// each of its network addresses. Empty if it does not listen on TCP.
  std::string address() const;

  /// Sets the handler of membership changes, which runs as callbacks do. It is first told of every
  /// member as `joined`, so that it misses nothing.
  void on_membership(membership_handler handler) const;

  /// The same as `membership_change` messages to a local actor, until it exits.
  void subscribe(const caf::actor& actor) const;

  /// Finishes the transfers that are under way and closes every socket. Other operations wait, here
  /// and in the peers, until `resume`. Unless that comes within `leave`, this process is declared
  /// dead.
  request<void> quiesce(std::chrono::nanoseconds leave = std::chrono::minutes{10}) const;

  /// Listens again at the same addresses, and carries on. If it fails, it can be tried again.
  request<void> resume() const;

  // -- In the host's event loop. One thread at a time may call these two. ------------------------

  /// The descriptor to watch for reading, in place of the thread that `background_progress` runs.
  /// It fails unless that setting is off. The node owns it: do not read or close it.
  result<int> descriptor() const;

  /// Does a bounded amount of work, callbacks included, and never blocks. Call it again when the
  /// descriptor is readable, or at the time that it returns, which is `max()` if there is none.
  std::chrono::steady_clock::time_point step() const;

  // -- Actors across processes. The templates are defined in `remote.hpp`. ------------------------

  /// Gives a local actor a name, and keeps it alive, until it exits or `unpublish` is called. It
  /// fails if another actor has that name.
  template <class Handle>
  result<void> publish(std::string name, const Handle& actor) const;
  /// Removes a name that `publish` has given. Handles that were looked up stay valid.
  void unpublish(const std::string& name) const;

  /// Yields the actor that rank `home` has published under `name`, once it has.
  template <class Handle = caf::actor>
  request<Handle> lookup(tutti::rank home, const std::string& name, deadline limit = {}) const;

  /// The same, but it fails with `not_found` if there is no such name now.
  template <class Handle = caf::actor>
  request<Handle> try_lookup(tutti::rank home, const std::string& name, deadline limit = {}) const;

  /// Spawns an actor on rank `home`, of a type that its configuration has from `add_actor_type`.
  template <class Handle = caf::actor>
  request<Handle> spawn(tutti::rank home, const std::string& type, const caf::message& args,
                        deadline limit = {}) const;

  /// Spawns a local actor, of a class or from a function, that runs on the poller as callbacks do.
  /// Other callbacks and pinned actors wait while it runs, so keep its handlers brief. Once the
  /// node has stopped, it runs on the system's scheduler.
  template <class Actor, class... Args>
  auto spawn_pinned(Args&&... args) const;
  /// The same for an actor that a function defines.
  template <class Function, class... Args>
  auto spawn_pinned(Function function, Args&&... args) const;

  /// Ends when `try_send` to that actor can succeed. It fails if the actor has ended, or if sends
  /// to it have overflowed.
  template <class Handle>
  request<void> when_room(const Handle& to, deadline limit = {}) const;

  /// Yields an uninitialised buffer in shared memory, once `buffer_budget` has room for it. It
  /// passes to the actors of this host without a copy, and they can only read it.
  request<buffer> allocate(byte_count size, deadline limit = {}) const;

  /// The same, but it fails with `out_of_resources` if there is no room now.
  result<buffer> try_allocate(byte_count size) const;

  /// Makes a local actor a member of a group, and keeps it alive, until it exits or leaves.
  template <class Handle>
  result<void> join_group(std::string name, const Handle& actor) const;
  /// Takes a local actor out of a group that it has joined.
  template <class Handle>
  void leave_group(std::string name, const Handle& actor) const;

  /// Yields the group once every living rank has listed its members, and there are `at_least` that
  /// many. It does not wait for ranks that stay silent for a second: their members come later.
  template <class Handle = caf::actor>
  request<group<Handle>> open_group(std::string name, std::size_t at_least = 0,
                                    deadline limit = {}) const;

  /// The handler runs as callbacks do. Without one, dead letters are warnings.
  void on_dead_letters(dead_letter_handler handler) const;

  /// Sets the node's log, which gets all that the node has to say, a line at a time. The handler
  /// runs as callbacks do, and first gets what was said without one. Until then, all but the loss
  /// of a peer goes to standard error too.
  void on_warning(warning_handler handler) const;

  // -- The node's own actors ----------------------------------------------------------------------

  /// Yields what each endpoint, pool, communicator and poller has counted. See `prometheus_text`.
  request<std::vector<counter_set>> counters() const;

  /// The actor system that hosts the node. The node's own lives as long as the node, whose
  /// destructor waits for the actors in it, for up to `stop_timeout`.
  caf::actor_system& system() const;

  /// The receive pool. Like every actor of a node it can be monitored, and answers
  /// `caf::get_atom` with its counters as a `caf::settings`.
  caf::actor pool_actor() const;

  /// The actor that carries the messages of remote actors.
  caf::actor courier_actor() const;

  /// The endpoint for `peer`, or a null handle if there is none now.
  caf::actor endpoint_actor(tutti::rank peer) const;

private:
  friend class detail::poller_assembly;

  detail::courier& own_courier() const;

  detail::request_base start_active(tutti::rank to, handler_id id, detail::untyped_buffer data,
                                    deadline limit) const;

  std::shared_ptr<detail::poller_assembly> assembly_;
};

} // namespace tutti
