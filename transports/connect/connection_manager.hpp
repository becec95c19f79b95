#pragma once

#include "transports/dial/dial_context.hpp"

namespace tutti::detail {

/// Makes at most one proven connection to each peer, over the best transport that reaches it.
class connection_manager {
public:
  /// How many callers may be unproven at a time, besides one for each rank of the job.
  static constexpr std::size_t spare_callers = 64;

  struct route {
    std::string transport;
    std::string text;
  };

  /// Gets a line, which it must give its sink at once. Otherwise the cause lists what was tried,
  /// and the code is `incompatible` if a secret, a version or the setting `tls` differs.
  using connect_handler = std::function<void(result<std::unique_ptr<channel>>)>;

  enum class answer { welcome, not_now, declared_dead };

  struct client {
    virtual ~client() = default;

    /// What to say to a caller that has proved who it is. One that has a line must not get another.
    virtual answer answer_to(process_id caller) const = 0;

    /// A `stranger` has proved the secret. The client must give `chan` its sink at once.
    virtual void on_visitor(std::unique_ptr<channel> chan) = 0;

    /// Also comes for a peer that called us. The client must give `chan` its sink at once.
    virtual void on_connected(process_id peer, std::unique_ptr<channel> chan) = 0;

    /// The code is `peer_died` for proof that the peer has ended, `expelled` if it has this process
    /// down as dead, `out_of_resources` if the trouble is this process's own, and `incompatible`
    /// for settings that differ. `unreachable` proves nothing.
    virtual void on_unreachable(process_id peer, errc code, std::string cause) = 0;

    /// A peer is reached over a slower transport than it should be. It comes once at most.
    // NOLINTNEXTLINE(performance-unnecessary-value-param)
    virtual void on_fallback(std::string /*warning*/) {}

    /// `lingering` has become false, and `dialing` may have.
    virtual void on_lingering_over() {}
  };

  using setup = dial_context;

  static std::unique_ptr<connection_manager> make(setup context, client& user);

  virtual ~connection_manager() = default;

  /// Starts to connect, unless that is under way. `on_connected` or `on_unreachable` follows, maybe
  /// at once.
  virtual void connect(process_id peer) = 0;

  /// Keeps an idle connection to each of `peers`, and to no others. A killed
  /// process resets its busy connections, as a firewall may, but closes an idle one in order. If a
  /// refused dial follows, `on_unreachable` comes with `peer_died`.
  virtual void watch(std::span<const process_id> /*peers*/) {}

  /// Whether a connection to `peer` waits for a resource that this process lacks.
  virtual bool starved_for(process_id /*peer*/) const { return false; }

  /// Calls as a `stranger` on the first of `routes` that proves the secret, other than ourselves.
  /// It replaces any earlier visit. The answer may come at once.
  virtual void visit(const std::vector<route>& routes, duration limit, connect_handler then) = 0;

  /// Where to visit the process that has `card`.
  virtual std::vector<route> routes_to(std::string_view card, bool same_host) const = 0;

  /// Ends the effort to connect, or with `stranger` to visit, without an answer.
  virtual void cancel(process_id peer) = 0;

  /// Stops listening, and cancels every handshake but those that the peer may have finished.
  virtual void suspend() = 0;

  /// Whether a dial is under way, or `suspend` has yet to close something.
  virtual bool dialing() const = 0;

  /// Whether a channel that was destroyed is still making sure that the peer knows, for an eighth
  /// of the liveness timeout at most. A node should wait for that before it goes.
  virtual bool lingering() const { return false; }

  /// Listens again, at the same addresses.
  virtual result<void> resume() = 0;

  /// What tells this job from others that have its secret.
  virtual std::uint64_t job() const = 0;

  /// That of the first transport that has one, or null.
  virtual memory_exchange* sharing() const = 0;

  // -- Before the node ----------------------------------------------------------------------------
  // A process that is still a `stranger` has a connection manager too. Members may hear of its
  // admission before it does, so their calls wait there for the connection manager of its node.

  /// Tells those members that they have not reached whom they wanted.
  virtual void decline_early_members() = 0;

  /// Leaves it fit only for `take_over`.
  virtual std::vector<std::unique_ptr<transport>> release_transports() = 0;

  /// Carries on with the callers of `earlier`, whose transports this one has.
  virtual void take_over(connection_manager& earlier) = 0;
};

} // namespace tutti::detail
