#pragma once

#include "transports/dial/dial_context.hpp"

namespace tutti::detail {

/// Makes and accepts connections: at most one authenticated channel to each peer, over the quickest
/// transport that reaches it. Only the holder of the progress lock may call it.
class connection_manager {
public:
  /// How many callers may be unproven at a time, besides one for each rank of the job.
  static constexpr std::size_t spare_callers = 64;

  struct route {
    std::string transport;
    std::string text;
  };

  /// Gets a channel, to which it must give a sink at once, or an error that lists what was tried.
  /// The code is `incompatible` if the secret, the version or the setting `tls` differs.
  using connect_handler = std::function<void(result<std::unique_ptr<channel>>)>;

  enum class answer { welcome, not_now, declared_dead };

  struct client {
    virtual ~client() = default;

    /// Decides on an authenticated caller. A peer that has a channel must not get a second.
    virtual answer answer_to(process_id caller) const = 0;

    /// A process outside the job has proved the secret. `chan` needs its sink at once.
    virtual void on_stranger(std::unique_ptr<channel> chan) = 0;

    /// A peer is connected, whichever side dialed. `chan` needs its sink at once.
    virtual void on_connected(process_id peer, std::unique_ptr<channel> chan) = 0;

    /// The code is `peer_died` for proof that the peer has ended, `expelled` if the peer has
    /// declared this process dead, `out_of_resources` for a local shortage, and `incompatible` for
    /// settings that differ. `unreachable` proves nothing.
    virtual void on_unreachable(process_id peer, errc code, std::string cause) = 0;

    /// Warns, at most once, that a peer is reached over a slower transport than it should be.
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

  /// Keeps an idle connection to each of `peers`, and to no others. A killed process resets its
  /// busy connections, as a firewall may, but closes an idle one in order. If a refused dial
  /// follows, `on_unreachable` comes with `peer_died`.
  virtual void watch(std::span<const process_id> /*peers*/) {}

  /// Whether a connection to `peer` waits for a resource that this process lacks.
  virtual bool starved_for(process_id /*peer*/) const { return false; }

  /// Connects from outside the job, over the first of `routes` on which another process proves the
  /// secret. It cancels an earlier such call. `then` may be called at once.
  virtual void connect_as_stranger(const std::vector<route>& routes, duration limit,
                                   connect_handler then) = 0;

  /// The routes to the process with that address record, for `connect_as_stranger`.
  virtual std::vector<route> routes_to(std::string_view address_record, bool same_host) const = 0;

  /// Stops dialing `peer`, which may be `stranger`. No callback follows.
  virtual void cancel(process_id peer) = 0;

  /// Stops listening, and cancels every handshake but those that the peer may have finished.
  virtual void suspend() = 0;

  /// Whether a dial is under way, or `suspend` has yet to close something.
  virtual bool dialing() const = 0;

  /// Whether a destroyed channel is still delivering its farewell, which takes at most an eighth of
  /// the liveness timeout. A stopping node should wait for that.
  virtual bool lingering() const { return false; }

  /// Listens again, at the same addresses.
  virtual result<void> resume() = 0;

  /// The random ID that tells this job from others with the same secret.
  virtual std::uint64_t job() const = 0;

  /// The memory exchange of the first transport that has one, or null.
  virtual memory_exchange* sharing() const = 0;

  // -- Before the node ----------------------------------------------------------------------------
  // A process that is still a `stranger` has a connection manager too. Members may hear of its
  // joining before it does, so their calls wait there for the connection manager of its node.

  /// Tells the members that called early that this process is in no job yet.
  virtual void decline_early_members() = 0;

  /// Afterwards this manager may only be passed to `take_over`.
  virtual std::vector<std::unique_ptr<transport>> release_transports() = 0;

  /// Carries on with the callers of `earlier`, whose transports this one has.
  virtual void take_over(connection_manager& earlier) = 0;
};

} // namespace tutti::detail
