#pragma once

#include "actors/membership/agreement/round_messages.hpp"
#include "actors/membership/failure_detection/timing.hpp"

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

  void hear(const complaint& report) {
    const auto [from, to] = report.link;
    const link_ends ends{std::min(from, to), std::max(from, to)};
    if (from == to || !peers_.awake(from) || !peers_.awake(to) ||
        (disputes_.size() >= most_open_disputes && !disputes_.contains(ends)))
      return;
    dispute& state = disputes_[ends];
    if (std::exchange(state.beats_unreported, 0) != 0) {
      state.silent_beats = 0;
      state.needed = false;
    }
    state.silent_beats = std::max<int>(state.silent_beats, report.silent_beats);
    state.needed |= report.needed != 0;
    state.starved.at(from == ends.from ? 0 : 1) = report.starved != 0;
  }

  /// Weighs the complaints of the last beat. `present` took part in it.
  void beat(const rank_set& present) {
    std::erase_if(disputes_, [this](const auto& each) {
      return each.second.beats_unreported >= beats_to_forget || !peers_.awake(each.first.from) ||
             !peers_.awake(each.first.to);
    });
    std::map<process_id, int> bad_links;
    for (const auto& [ends, state] : disputes_) {
      ++bad_links[ends.from];
      ++bad_links[ends.to];
    }
    for (auto& [ends, state] : disputes_) {
      if (state.beats_unreported++ == 0 && present.contains(ends.from) && present.contains(ends.to))
        ++state.beats_with_both_present;
      state.beats_unstarved = state.starved[0] || state.starved[1] ? 0 : state.beats_unstarved + 1;
      state.bad_links[0] += bad_links[ends.from] - 1;
      state.bad_links[1] += bad_links[ends.to] - 1;
    }
  }

  std::vector<link_ends> disputes() const {
    std::vector<std::pair<int, link_ends>> by_age;
    for (const auto& [ends, state] : disputes_)
      by_age.emplace_back(-state.silent_beats, ends);
    std::ranges::sort(by_age);
    std::vector<link_ends> oldest;
    for (std::size_t i = 0; i < std::min(by_age.size(), proposal::most_disputes); ++i)
      oldest.push_back(by_age[i].second);
    return oldest;
  }

  /// The link whose `from` has to go, or two `stranger`s if none has.
  // Only the worst process is chosen, since its expulsion may end the other disputes.
  link_ends loser(const rank_set& present) const {
    link_ends worst{stranger, stranger};
    std::int64_t most = -1;
    for (const auto& [ends, state] : disputes_) {
      const auto takes_part = [&](process_id who) {
        return peers_.awake(who) && present.contains(who);
      };
      if (!has_evidence(state) || !takes_part(ends.from) || !takes_part(ends.to))
        continue;
      const bool first = first_loses(ends, state);
      if (const auto count = state.bad_links.at(first ? 0 : 1); count > most) {
        most = count;
        worst = first ? ends : link_ends{ends.to, ends.from};
      }
    }
    return worst;
  }

  void clear() { disputes_.clear(); }

private:
  /// The witnesses need this long to connect and report, and a process that was frozen needs a
  /// moment to answer.
  static constexpr int beats_of_evidence = 6;
  static constexpr int beats_to_forget = 3;
  static constexpr std::size_t most_open_disputes = 4096;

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

  bool has_evidence(const dispute& state) const {
    if (state.beats_unreported != 0 || state.beats_with_both_present < beats_of_evidence)
      return false;
    if (state.starved[0] || state.starved[1])
      return state.needed && state.silent_beats >= timing::beats_to_broken + beats_for_shortage_;
    return state.silent_beats >= timing::beats_to_broken &&
           state.beats_unstarved >= beats_of_evidence;
  }

  bool first_loses(link_ends ends, const dispute& state) const {
    const auto against = [&](std::size_t end, process_id who) {
      return std::tuple{state.starved.at(end), state.bad_links.at(end),
                        peers_.at(index_of(who))->admitted_in, index_of(who)};
    };
    return against(0, ends.from) > against(1, ends.to);
  }

  const directory& peers_;
  std::int64_t beats_for_shortage_;
  std::map<link_ends, dispute> disputes_;
};

} // namespace tutti::detail
