#pragma once

#include "channel.hpp"
#include "handshake.hpp"
#include "poller.hpp"
#include "switchboard.hpp"

namespace tutti::detail {

/// One side of the handshake on one channel.
class negotiation final : channel_sink {
public:
  struct listener {
    virtual ~listener() = default;

    /// The peer has proved the secret and its rank. It hears nothing more until `proceed`.
    virtual void on_proven(negotiation& which) = 0;

    /// The dialer was welcomed.
    virtual void on_welcomed(negotiation& which) = 0;

    virtual void on_failed(negotiation& which, errc code, std::string cause) = 0;
  };

  /// Dials if `callee` is given, and else waits to be greeted.
  negotiation(listener& owner, const credentials& self, std::unique_ptr<channel> line,
              std::optional<process_id> callee);

  role side() const { return side_; }
  process_id peer() const { return ours_.to; }

  /// Sends the dialer's proof, or the acceptor's welcome.
  void proceed();

  /// Tells the dialer that it was declared dead.
  void dismiss() { send(step::dismissal); }

  /// Gives up the channel, which then has no sink.
  std::unique_ptr<channel> release();

private:
  enum class step : std::uint8_t { greeting = 1, reply, proof, welcome, refusal, dismissal, none };

  void on_frame(frame&& arrived) override;
  void on_closed(std::string cause) override;
  void on_greeting(const frame& arrived);
  void on_reply(const frame& arrived);
  void on_proof(const frame& arrived);
  void check_peer(const proof& claimed);
  proof proof_of(role prover) const;
  void send(step kind, byte_view payload = {});
  void fail(errc code, std::string cause);

  listener& owner_;
  const credentials& self_;
  std::unique_ptr<channel> line_;
  role side_;
  step expected_;
  greeting ours_;
  greeting theirs_;
};

} // namespace tutti::detail
