#pragma once

#include "negotiation.hpp"

#include <deque>

namespace tutti::detail::rails {

class bundle;

/// Dials the further rails of a bundle, and those that it has lost. No two rails share a link.
class recruiter final : negotiation::listener {
public:
  /// Whether any of `links` can run beside the route `first`.
  static bool has_prospects(const std::vector<link_route>& links, const std::string& first);

  /// Starts at once. Rail 0 of `team` has `place`, and runs over `first`.
  recruiter(const switchboard::setup& parts, transport& way, bundle& team, rail_place place,
            const std::vector<link_route>& links, const std::string& first);
  ~recruiter() override { stop(); }

  /// Ends all its handshakes, and starts no more.
  void stop();

  void on_lost(std::uint32_t number);

private:
  struct prospect {
    prospect(recruiter& owner, link_route where);

    link_route path;
    std::unique_ptr<negotiation> talk;
    /// Its number, from when the peer has our proof.
    std::optional<std::uint32_t> rail;
    /// Whether its links have ever carried a rail. If not, one failure is enough.
    bool known = false;
    bool hopeless = false;
    int rests = 0;
    /// Ends the handshake, or the rest after a failure.
    timer alarm;
  };

  void on_proven(negotiation& talk) override;
  void on_welcomed(negotiation& talk) override;
  void on_failed(negotiation& talk, errc code, std::string cause) override;
  void on_alarm(prospect& which);

  void dial_all();
  bool is_free(const prospect& wanted) const;
  prospect& behind(const negotiation& talk);
  void note_success(const prospect& winner);
  void rest(prospect& which, bool was_busy);
  std::unique_ptr<channel> finish(prospect& which);

  const switchboard::setup& parts_;
  transport& way_;
  bundle& team_;
  std::deque<prospect> prospects_;
  /// That of the rail that was dialed last.
  rail_place place_;
};

} // namespace tutti::detail::rails
