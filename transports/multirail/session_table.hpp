#pragma once

#include "transports/dial/dialer_factory.hpp"
#include "transports/multirail/multirail_channel.hpp"

namespace tutti::detail::rails {

/// The multi-rail session with each peer. It redials for those that are stalled, and decides which
/// session an incoming connection belongs to. `rail_place` explains the numbers.
class session_table final : multirail_channel::observer {
public:
  /// `on_fewer` is called when a session has ended. It must not use `poller::dispose`.
  session_table(const dial_context& context, dialer_factory& dialers,
                std::function<void()> on_fewer);

  /// The place for a call that is to begin a new session.
  rail_place next_place(process_id peer);

  /// The peer has ended the session of `next_place`, which never began here.
  void skip(process_id peer);

  /// `welcome` if a proven caller joins a session, or why it cannot. Nothing if it would begin one.
  std::optional<handshake_step> answer_for(process_id peer, rail_place place);

  /// Adds a connection to its session, after a `welcome` from `answer_for`.
  void join(process_id peer, rail_place place, std::unique_ptr<channel> chan);

  /// Begins a session. `via` is null if the peer has dialed.
  std::unique_ptr<channel> open(process_id peer, rail_place place, std::unique_ptr<channel> chan,
                                const dialer::route* via);

  bool empty() const { return live_ == 0; }
  bool lingering() const { return lingering_ != 0; }
  bool starved_for(process_id peer) const;

private:
  struct entry {
    /// The number of the last session, and whether it ended as `broken`.
    std::uint32_t session = 0;
    bool broke = false;
    /// Whether the peer has welcomed a call of ours in this session, and so surely knows it.
    bool welcomed = false;
    /// The generation of the current rails, and the highest that either end has chosen.
    std::uint32_t generation = 0;
    std::uint32_t highest = 0;
    /// Null once that session is over.
    multirail_channel* multirail = nullptr;
    /// Owns `multirail` while it lingers, after its handle has gone.
    std::unique_ptr<multirail_channel> lingerer;
    std::unique_ptr<dialer> redial;
  };

  void on_stalled(multirail_channel& which) override;
  void on_unstalled(multirail_channel& which) override;
  void on_released(std::unique_ptr<multirail_channel> which) override;
  void on_over(multirail_channel& which) override;

  entry& entry_of(process_id peer);
  std::uint32_t next_generation(process_id peer);
  void install(entry& known, rail_place place, std::unique_ptr<channel> chan,
               const dialer::route* via);
  void on_redialed(process_id peer, dialer::connection made);
  void on_dial_failed(process_id peer, errc code, std::string cause);

  const dial_context& context_;
  dialer_factory& dialers_;
  std::function<void()> on_fewer_;
  std::map<process_id, entry> entries_;
  std::size_t live_ = 0;
  std::size_t lingering_ = 0;
};

} // namespace tutti::detail::rails
