#pragma once

#include "transports/dial/dial_context.hpp"

#include <deque>

namespace tutti::detail::rails {

class multirail_channel;

/// Dials the further rails of a multi-rail channel, and those that it has lost. No two rails share
/// a link.
class rail_dialer final : handshake::listener {
public:
  /// Whether any of `links` can run beside the route `first`.
  static bool has_prospects(const std::vector<link_route>& links, const std::string& first);

  /// Starts at once. Rail 0 of `team` has `place`, and runs over `first`.
  rail_dialer(const dial_context& parts, transport& way, multirail_channel& team,
              rail_place place, const std::vector<link_route>& links, const std::string& first);
  ~rail_dialer() override { stop(); }

  /// Ends all its handshakes, and starts no more.
  void stop();

  void on_lost(std::uint32_t number);

private:
  struct prospect {
    prospect(rail_dialer& owner, link_route where);

    link_route path;
    std::unique_ptr<handshake> talk;
    /// Its number, from when the peer has our proof.
    std::optional<std::uint32_t> rail;
    /// Whether its links have ever carried a rail. If not, one failure is enough.
    bool known = false;
    bool hopeless = false;
    int rests = 0;
    /// Ends the handshake, or the rest after a failure.
    timer alarm;
  };

  void on_proven(handshake& talk) override;
  void on_welcomed(handshake& talk) override;
  void on_failed(handshake& talk, errc code, std::string cause) override;
  void on_alarm(prospect& which);

  void dial_all();
  bool is_free(const prospect& wanted) const;
  prospect& behind(const handshake& talk);
  void note_success(const prospect& winner);
  void rest(prospect& which, bool was_busy);
  std::unique_ptr<channel> finish(prospect& which);

  const dial_context& parts_;
  transport& way_;
  multirail_channel& team_;
  std::deque<prospect> prospects_;
  /// That of the rail that was dialed last.
  rail_place place_;
};

} // namespace tutti::detail::rails
