#pragma once

#include "actors/membership/round_messages.hpp"

namespace tutti::detail {

/// The leader's part that deals with broken links: those that stay silent although both their ends
/// take part in rounds. One end has to go, or operations between them would wait for ever. While
/// the link is in dispute, witnesses ping both ends, and the end with more bad links goes.
class arbiter {
public:
  /// A process that lacks a resource is given `beats_for_shortage` more to come by it.
  arbiter(const directory& peers, std::int64_t beats_for_shortage)
      : peers_(peers), beats_for_shortage_(beats_for_shortage) {}

  void hear(const complaint& report);

  /// Weighs the complaints of the last beat. `present` took part in it.
  void beat(const rank_set& present);

  std::vector<link_ends> disputes() const;

  /// The end that has to go, as `from`, or two `stranger`s.
  link_ends loser(const rank_set& present) const;

  void clear();

private:
  /// Each array has an element for the lesser and for the greater process.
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

  bool is_ripe(const dispute& state) const;
  bool first_loses(link_ends ends, const dispute& state) const;

  const directory& peers_;
  std::int64_t beats_for_shortage_;
  std::map<link_ends, dispute> disputes_;
};

} // namespace tutti::detail
