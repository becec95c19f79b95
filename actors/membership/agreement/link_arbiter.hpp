#pragma once

#include "actors/membership/agreement/round_messages.hpp"

namespace tutti::detail {

/// Decides, for the leader, which end of a broken link is expelled. A link is broken if it stays
/// silent although both ends take part in rounds; operations between them would wait for ever.
/// While a link is in dispute, other members (witnesses) ping both ends, and the end with more bad
/// links goes.
class link_arbiter {
public:
  /// A process that lacks a resource is given `beats_for_shortage` more to come by it.
  link_arbiter(const directory& peers, std::int64_t beats_for_shortage)
      : peers_(peers), beats_for_shortage_(beats_for_shortage) {}

  void hear(const complaint& report);

  /// Weighs the complaints of the last beat. `present` took part in it.
  void beat(const rank_set& present);

  std::vector<link_ends> disputes() const;

  /// The link whose `from` has to go, or two `stranger`s if none has.
  link_ends loser(const rank_set& present) const;

  void clear() { disputes_.clear(); }

private:
  /// Each array has one element for each end, the lesser process ID first.
  struct dispute {
    int silent_beats = 0;
    int beats_with_both_present = 0;
    int beats_unreported = 0;
    int beats_unstarved = 0;
    bool needed = false;
    std::array<bool, 2> starved{};
    /// The other bad links of each end, added up over the beats.
    std::array<std::int64_t, 2> bad_links{};
  };

  bool has_evidence(const dispute& state) const;
  bool first_loses(link_ends ends, const dispute& state) const;

  const directory& peers_;
  std::int64_t beats_for_shortage_;
  std::map<link_ends, dispute> disputes_;
};

} // namespace tutti::detail
