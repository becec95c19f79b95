#pragma once

#include "transports/dial/dial_context.hpp"

#include <deque>

namespace tutti::detail::rails {

class multirail_channel;

/// Dials the further rails of a multi-rail channel, and those that it has lost. No two rails share
/// a link.
class rail_dialer final : handshake::listener {
public:
  /// Rail 0 of `multirail` has `place`, and runs over the route `first` to the peer's `address`.
  /// The dialer starts at once. Null if no other rail could run beside that one.
  static std::unique_ptr<rail_dialer> start(const dial_context& context, transport& carrier,
                                            multirail_channel& multirail, rail_place place,
                                            std::string address, const std::string& first);

  ~rail_dialer() override { stop(); }

  /// Ends all its handshakes, and starts no more.
  void stop();

  void on_lost(std::uint32_t number);

private:
  struct candidate {
    candidate(rail_dialer& owner, link_route where);

    link_route path;
    std::unique_ptr<handshake> shake;
    /// The number of its rail, from the moment at which the peer has our proof.
    std::optional<std::uint32_t> rail;
    /// Whether its links have ever carried a rail. If not, it is given up after one failure.
    bool known = false;
    bool given_up = false;
    int back_offs = 0;
    /// Ends the handshake, or the pause after a failure.
    timer deadline;
  };

  rail_dialer(const dial_context& context, transport& carrier, multirail_channel& multirail,
              rail_place place, std::string address);

  void take_links(const std::vector<link_route>& links);
  void look_for_lost_links();
  candidate* find(const std::string& route);

  void on_proven(handshake& shake) override;
  void on_welcomed(handshake& shake) override;
  void on_failed(handshake& shake, errc code, std::string cause) override;
  void on_deadline(candidate& which);

  void dial_all();
  bool is_free(const candidate& wanted) const;
  candidate& candidate_of(const handshake& shake);
  void note_success(const candidate& winner);
  void back_off(candidate& which, bool was_busy);
  std::unique_ptr<channel> finish(candidate& which);

  const dial_context& context_;
  transport& carrier_;
  multirail_channel& multirail_;
  std::deque<candidate> candidates_;
  /// The place of the rail that was dialed last.
  rail_place place_;
  std::string address_;
  timer next_look_{[this] { look_for_lost_links(); }};
};

} // namespace tutti::detail::rails
