#pragma once

#include "actors/core/operation.hpp"
#include "actors/core/progress_engine.hpp"
#include "actors/core/warnings.hpp"
#include "runtime/settings/config.hpp"
#include "transports/directory/directory.hpp"

#include <tutti/membership.hpp>

#include <mutex>

namespace caf {
class actor_system;
} // namespace caf

namespace tutti::detail {

class tracer;

/// How far one poller has got with stopping. Only its shutdown sequence changes this.
struct stop_state {
  bool stopping = false;
  bool takes_sends = true;
  fault why{errc::stopped, "the node has stopped"};
  /// What `node::stop` returns.
  result<void> outcome;
  std::atomic<bool> said_goodbye{false};
  std::atomic<bool> stopped{false};
};

/// What every actor of one poller may read: settings, identity, event loop and stop state. It leads
/// to no actor. Handles share it, so it may outlive its `node`, but only after it has stopped.
class node_context : public std::enable_shared_from_this<node_context> {
public:
  virtual ~node_context();

  // -- Any thread ---------------------------------------------------------------------------------

  const config& values() const { return values_; }
  const directory& peers() const { return peers_; }
  process_id self() const { return self_; }
  driver& threads() const { return threads_; }
  poller& loop() const { return loop_; }
  const std::shared_ptr<progress_engine>& shared_engine() const { return engine_; }
  caf::actor_system& system() const { return *system_; }

  /// The CPUs to which this poller's work is bound. Empty if it may use any.
  const std::vector<int>& bound_cpus() const { return bound_cpus_; }
  /// Only before the node is in use.
  void note_bound_cpus(std::vector<int> cpus) { bound_cpus_ = std::move(cpus); }

  /// Null unless the node is traced.
  tracer* trace() const { return trace_.get(); }

  /// The contexts of all the node's pollers, by index. They are destroyed together.
  std::span<node_context* const> pollers() const { return first_.pollers_; }
  node_context& first() const { return first_; }
  std::size_t index() const { return index_; }
  bool is_first() const { return index_ == 0; }

  /// Whether `peer` is in the job.
  bool has(rank peer) const {
    const auto index = static_cast<std::size_t>(peer.value());
    return index < peers_.initial_ranks() || index < peers_.size();
  }

  /// An ID for a new communicator, or nothing once all are used up.
  std::optional<context_id> new_context();

  /// A number that joins a matched probe to its receive.
  std::uint64_t new_ticket() { return tickets_.fetch_add(1, std::memory_order_relaxed); }

  /// Adds a line to the node's log. An actor's handler may call this too, since the user's handler
  /// runs later, as a callback.
  virtual void warn(warning_kind kind, std::string text) = 0;

  /// Runs `work` with this poller's progress lock, unless it has stopped by then. Never blocks.
  void run_locked(std::function<void()> work);

  /// Posts an operation made with `new` to its `owning_actor`, unless it has ended already. One
  /// without an owner is routed as a message, which `message_router::start` does faster.
  request_base start(operation* op, deadline limit);

  /// Starts an operation at `owner`, which runs at once if the progress lock is free.
  request_base start_at(auto& owner, operation* op, deadline limit) {
    if (op->ended())
      return request_base{op};
    op->owning_actor = &owner;
    if (!limit.never()) [[unlikely]]
      return start(op, limit);
    threads_.submit([&] { stopping() ? deliver(op) : owner.accept_and_run(*op); }, {deliver, op});
    return request_base{op};
  }

  /// A request that has failed because `peer` is not below `ranks`, or is not in the job.
  request_base refuse_rank(const char* verb, rank peer, std::size_t ranks, untyped_buffer&& data);
  request_base refuse_rank(const char* verb, rank peer, untyped_buffer&& data = {}) {
    return refuse_rank(verb, peer, peers_.size(), std::move(data));
  }

  /// Starts the shutdown sequence, or has it go on. Never blocks.
  virtual void begin_stop() = 0;
  bool stopped() const { return stop_.stopped.load(std::memory_order_acquire); }

  /// Whether any poller has said goodbye to a peer, which then no longer counts this process.
  bool has_said_goodbye() const { return first_.stop_.said_goodbye; }
  void note_goodbye() { first_.stop_.said_goodbye = true; }

  /// Calls `begin_stop`, and waits until every poller has stopped.
  result<void> stop();

  /// Lets go of the actor system, once every poller has stopped.
  void release_system();

  // -- With the progress lock ---------------------------------------------------------------------

  bool stopping() const { return stop_.stopping; }

  /// Adds what every message reads.
  void list_working_set(working_set& out) const { out.add_range(&engine_ + 1, &stop_.why); }

  /// Why operations fail once the node is stopping.
  const fault& why_stopped() const { return stop_.why; }
  bool expelled() const { return stop_.why.code == errc::expelled; }

  /// False once the endpoints have been told to close.
  bool takes_sends() const { return stop_.takes_sends; }

  /// Starts the timer of a new operation's deadline. If the node is stopping, it fails the
  /// operation instead and returns false.
  bool admit(operation& op);

protected:
  /// `first` is null for a node's first poller.
  node_context(config values, std::shared_ptr<caf::actor_system> system,
               std::shared_ptr<progress_engine> progress, process_id self, directory peers,
               node_context* first);

  const std::shared_ptr<caf::actor_system>& shared_system() const { return system_; }

  // Only the membership actor and the shutdown sequence are given these.
  directory& writable_peers() { return peers_; }
  stop_state& writable_stop_state() { return stop_; }

private:
  /// Takes an operation that was started without an `owning_actor`.
  virtual void route(operation& op) = 0;

  static void deliver(void* subject);

  config values_;
  std::shared_ptr<caf::actor_system> system_;
  std::shared_ptr<progress_engine> engine_;
  // Every message reads these four.
  driver& threads_;
  poller& loop_;
  process_id self_;
  stop_state stop_;
  directory peers_;
  node_context& first_;
  std::size_t index_;
  /// Filled only in the first poller's context, while the node is made.
  std::vector<node_context*> pollers_;
  std::vector<int> bound_cpus_;
  std::unique_ptr<tracer> trace_;
  std::once_flag retired_;
  std::atomic<std::uint64_t> tickets_{0};
  std::atomic<std::uint64_t> contexts_{1};
};

constexpr process public_form(process_id who) {
  return {rank_of(who), incarnation_of(who)};
}

} // namespace tutti::detail
