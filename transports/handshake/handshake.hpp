#pragma once

#include "runtime/progress/poller.hpp"
#include "transports/handshake/handshake_message.hpp"
#include "transports/interface/channel.hpp"

namespace tutti::detail {

/// Who this process is, and the secret with which it proves that.
struct credentials {
  greeting hello;
  std::string secret;
};

/// One side of the handshake on one channel, by which two processes prove the job's secret and
/// their ranks to each other. handshake_message.hpp shows the steps.
class handshake final : channel_sink {
public:
  struct listener {
    virtual ~listener() = default;

    /// The peer has proved the secret and its rank. Nothing more is sent until `proceed`.
    virtual void on_proven(handshake& which) = 0;

    /// The dialer was welcomed.
    virtual void on_welcomed(handshake& which) = 0;

    /// The code is `overflow` if the acceptor may only have been too busy.
    virtual void on_failed(handshake& which, errc code, std::string cause) = 0;
  };

  /// Dials if `callee` is given, and otherwise accepts. A process outside the job calls `stranger`.
  handshake(listener& owner, const credentials& self, std::unique_ptr<channel> chan,
            std::optional<process_id> callee, rail_place place = {});

  process_id peer() const { return ours_.to; }
  rail_place place() const { return (side_ == role::dialer ? ours_ : theirs_).place; }
  bool greeted() const { return expected_ != handshake_step::greeting; }
  bool proven() const { return proven_; }

  /// After a failure: why the acceptor declined. Only `busy` and `nobody` may precede the proofs.
  std::optional<handshake_step> declined() const { return declined_; }
  std::optional<close_reason> closed_as() const { return closed_as_; }

  /// After a failure: who proved the secret in place of the callee, with the callee's rank.
  enum class same_rank_process : std::uint8_t { none, successor, of_another_job };
  same_rank_process answered_by() const { return answered_by_; }

  /// Whether the peer's host has taken some of what we sent, as far as the channel can tell.
  bool reached_host() const { return channel_->progress().delivered != 0; }

  /// Resets the channel, which the peer may already count as connected. No callback follows.
  void abort();

  /// Whether a member has called before this process has joined. The call waits for `pass_to`.
  bool premature() const { return premature_; }

  /// Whether `other` is the far end of this channel.
  bool is_other_end_of(const handshake& other) const { return theirs_.nonce == other.ours_.nonce; }

  /// Sends the dialer's proof, or the acceptor's welcome.
  void proceed();

  /// Tells the dialer why we are about to hang up.
  void decline(handshake_step why) { send(why); }

  /// Goes on as an acceptor for the member that this process has become.
  void pass_to(listener& owner, const credentials& self);

  /// Gives up the channel, which then has no sink.
  std::unique_ptr<channel> release();

private:
  void on_frame(frame&& arrived) override;
  void on_closed(std::string cause) override;
  bool trusts_peer() const override { return false; }
  void on_declined(handshake_step why, bool after_proof);
  void reply();
  bool from_stranger() const { return (side_ == role::dialer ? ours_ : theirs_).from == stranger; }
  void check_peer(const proof& claimed);
  proof proof_of(role prover) const;
  void send(handshake_step kind, byte_view payload = {});
  void fail(errc code, std::string cause);

  listener* owner_;
  const credentials* self_;
  std::unique_ptr<channel> channel_;
  role side_;
  std::optional<handshake_step> expected_;
  bool premature_ = false;
  bool proven_ = false;
  std::optional<handshake_step> declined_;
  std::optional<close_reason> closed_as_;
  same_rank_process answered_by_ = same_rank_process::none;
  greeting ours_;
  greeting theirs_;
};

} // namespace tutti::detail
