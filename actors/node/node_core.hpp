#pragma once

#include "actors/core/pinned_actor.hpp"
#include "actors/core/process_index.hpp"
#include "runtime/settings/config.hpp"
#include "transports/connect/connection_manager.hpp"

#include <tutti/node.hpp>

#include <mutex>

namespace tutti::detail {

class courier;
class join_server;
class endpoint;
class membership;
class receive_pool;
class tracer;
class window_table;

/// An actor system for a node that was given none. Its threads sleep when they have no work.
std::shared_ptr<caf::actor_system> make_actor_system();

/// Owns the actors of one poller, and knows which of them an operation goes to. That of a node's
/// first poller owns those of the others. Communicators share it, so it may outlive its `node`, but
/// only after it has stopped.
class node_core final : connection_manager::client {
public:
  /// What a poller beyond the first has of its own.
  struct further_parts {
    std::shared_ptr<engine> context;
    std::vector<std::unique_ptr<transport>> transports;
    poller_place place;
  };

  /// All that a node is given. A simulation brings its own clock and transports.
  struct parts {
    config values;
    std::shared_ptr<caf::actor_system> system;
    std::shared_ptr<engine> context;
    credentials self;
    directory peers;
    std::vector<std::unique_ptr<transport>> transports;
    poller_place place;
    std::vector<further_parts> further;
  };

  static const std::shared_ptr<node_core>& of(const node& owner) { return owner.core_; }

  explicit node_core(parts given) : node_core(std::move(given), *this, 0) {}
  ~node_core() override;

  // -- Any thread ---------------------------------------------------------------------------------

  const config& values() const { return values_; }
  const directory& peers() const { return peers_; }
  process_id self() const { return self_; }
  driver& threads() const { return threads_; }
  poller& loop() const { return loop_; }
  caf::actor_system& system() const { return *system_; }

  /// The cores of all the node's pollers, by index. They are destroyed together.
  std::span<node_core* const> pollers() const { return first_.pollers_; }
  node_core& first() const { return first_; }
  std::size_t index() const { return index_; }
  bool is_first() const { return index_ == 0; }
  const poller_place& place() const { return place_; }

  /// Runs `work` with this poller's progress lock, unless it has stopped by then. Never blocks.
  void visit(std::function<void(node_core&)> work);

  /// Posts an operation made with `new`, unless it has ended already. One with a `owning_actor`
  /// goes to that actor, and the others to the pool or their endpoint.
  request_base start(operation* op, deadline limit) {
    if (!limit.never()) [[unlikely]]
      op->more().limit = limit;
    submit(*op);
    return request_base{op};
  }

  /// The same for one that goes to `owning_actor`.
  template <class Actor>
  request_base start_at(Actor& owning_actor, operation* op, deadline limit) {
    if (op->ended())
      return request_base{op};
    op->owning_actor = &owning_actor;
    if (!limit.never()) [[unlikely]]
      return start(op, limit);
    threads_.submit([&] { stopping_ ? admit_slow(*op) : owning_actor.accept_and_run(*op); },
                    {admit_later, op});
    return request_base{op};
  }

  /// Whether `peer` is in the job.
  bool has(rank peer) const {
    const auto index = static_cast<std::size_t>(peer.value());
    return index < peers_.initial_ranks() || index < peers_.size();
  }

  /// A request that has failed because `peer` is not one of so many `ranks`, or of the job's.
  request_base refuse_rank(const char* verb, rank peer, std::size_t ranks, loan&& data);
  request_base refuse_rank(const char* verb, rank peer, loan&& data = {}) {
    return refuse_rank(verb, peer, peers_.size(), std::move(data));
  }

  /// Nothing once all are used up.
  std::optional<context_id> new_context();

  std::uint64_t new_ticket() { return tickets_.fetch_add(1, std::memory_order_relaxed); }
  void set_handler(handler_id id, active_handler handler);

  /// Takes over an actor of the layer above, and launches it. It is stopped with the node.
  template <class Actor>
  Actor& adopt(std::unique_ptr<Actor> actor) {
    const std::lock_guard lock{registry_};
    return static_cast<Actor&>(settle(std::move(actor)));
  }

  std::size_t residents() const;

  /// The actor of the world communicator, which is made and adopted on first use.
  pinned_actor& world(function_ref<std::unique_ptr<pinned_actor>()> make);

  /// Null unless the node is traced.
  tracer* trace() const { return trace_.get(); }

  courier& mail() const { return *courier_; }
  membership& members() const { return *members_; }
  window_table& windows() const { return *windows_; }

  actor_handle pool_handle() const;
  actor_handle courier_handle() const;
  actor_handle endpoint_handle(process_id peer) const;
  actor_handle handle_of(const pinned_actor& actor) const;
  static caf::actor unwrap(const actor_handle& handle);

  void begin_stop();
  bool stopped() const { return stopped_.load(std::memory_order_acquire); }

  /// `begin_stop`, and then waits for it on every poller.
  result<void> stop();
  void release_system();

  // -- With the progress lock
  // -----------------------------------------------------------------------------

  /// Posts a message operation for an actor of this node.
  void route(operation& op);

  /// Ends an adopted actor that nothing will post to any more.
  void dismiss(pinned_actor& actor);

  /// Null if no transport lets a host's ranks share memory, or the node has stopped.
  memory_exchange* sharing() const {
    return connection_manager_ ? connection_manager_->sharing() : nullptr;
  }

  /// Null once the node has stopped.
  connection_manager* lines() const { return connection_manager_.get(); }

  /// The same, and only the first poller has one.
  join_server* door() const { return join_server_.get(); }

  bool stopping() const { return stopping_; }

  /// Why operations fail once the node is stopping.
  const fault& why_stopped() const { return why_stopped_; }
  bool expelled() const { return why_stopped_.code == errc::expelled; }

  /// False once the endpoints have been told to close.
  bool takes_sends() const { return takes_sends_; }

  /// Null if there is none yet, or none any more.
  endpoint* find_endpoint(process_id peer) const { return by_peer_.get(peer); }

  const std::map<process_id, std::unique_ptr<endpoint>>& endpoints() const { return endpoints_; }

  /// Connects if need be. Null if the endpoint has ended.
  endpoint* endpoint_for(process_id peer) {
    endpoint* known = find_endpoint(peer);
    return known != nullptr ? known : open_endpoint(peer);
  }

  /// Why the endpoint for `peer` has ended.
  fault fate_of(process_id peer) const;
  bool has_ended(process_id peer) const { return fates_.contains(peer); }

  /// Stops the node without a word to its peers, for which it is dead.
  void expel(std::string cause);

  /// For a node that is stopping. `stop` then fails with that cause.
  void give_up_on(process_id peer, std::string cause);

  std::vector<pinned_actor*> list_actors() const;
  pinned_actor& pool_actor() const;
  pinned_actor* endpoint_actor(process_id peer) const;
  receive_pool& pool() const { return *pool_; }

  /// Tells the pool and the courier that nothing more comes from `peer`. `flushed` says that it got
  /// all that we sent.
  void write_off(process_id peer, const fault& why, bool flushed);

  /// Called by an endpoint as it ends, after `write_off`.
  void retire(process_id peer);

  /// Until then a further poller listens, lest a caller take the process for dead before anybody
  /// has heard its goodbye.
  void on_first_stopped();

private:
  /// What has become of a peer whose endpoint has ended.
  struct fate {
    fault why;
    bool flushed;
  };

  struct resident {
    std::unique_ptr<pinned_actor> actor;
    actor_handle handle;
    std::uint64_t arrival;
  };

  node_core(parts given, node_core& first, std::size_t index);

  pinned_actor& settle(std::unique_ptr<pinned_actor> actor);
  std::vector<pinned_actor*> list_residents() const;
  void submit(operation& op);
  static void admit_later(void* op);
  void admit_slow(operation& op);
  endpoint* open_endpoint(process_id peer);
  endpoint& make_endpoint(process_id peer);
  connection_manager::answer answer_to(process_id caller) const override;
  void on_visitor(std::unique_ptr<channel> line) override;
  void on_connected(process_id peer, std::unique_ptr<channel> line) override;
  void on_unreachable(process_id peer, errc code, std::string cause) override;
  void on_lingering_over() override;
  void on_fallback(std::string warning) override;
  void close_all();
  void give_up_on_peers();
  void finish_stop();

  config values_;
  std::shared_ptr<caf::actor_system> system_;
  std::shared_ptr<engine> engine_;
  driver& threads_;
  poller& loop_;
  process_id self_;
  directory peers_;
  std::unique_ptr<tracer> trace_;
  std::unique_ptr<connection_manager> connection_manager_;
  std::unique_ptr<receive_pool> pool_;
  std::unique_ptr<courier> courier_;
  std::unique_ptr<join_server> join_server_;
  std::unique_ptr<membership> members_;
  std::map<process_id, std::unique_ptr<endpoint>> endpoints_;
  process_index<endpoint*> by_peer_;
  std::map<process_id, fate> fates_;
  std::atomic<std::uint64_t> tickets_{0};
  std::atomic<std::uint64_t> contexts_{1};

  bool stopping_ = false;
  bool closing_ = false;
  bool takes_sends_ = true;
  bool first_stopped_ = false;
  fault why_stopped_{errc::stopped, "the node has stopped"};
  std::unique_ptr<window_table> windows_;
  timer stop_limit_;
  deferred_task finish_stop_;
  result<void> stop_outcome_;
  std::atomic<bool> stopped_{false};
  std::once_flag retired_;

  /// Guards what follows, which threads without the progress lock read.
  mutable std::mutex registry_;
  std::map<const pinned_actor*, resident> residents_;
  std::uint64_t arrivals_ = 0;
  pinned_actor* world_ = nullptr;
  actor_handle pool_handle_;
  actor_handle courier_handle_;
  std::map<process_id, actor_handle> endpoint_handles_;

  // These change only while the node is made.
  node_core& first_;
  std::size_t index_;
  poller_place place_;
  std::vector<node_core*> pollers_{this};
  std::vector<std::unique_ptr<node_core>> further_;
};

} // namespace tutti::detail
