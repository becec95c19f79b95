#pragma once

#include "actors/remote/stable_hash.hpp"

#include <algorithm>
#include <bit>
#include <vector>

namespace tutti::detail {

/// Maps keys to members by multi-probe consistent hashing (Appleton and O'Reilly, 2015). Each
/// member has points on a ring, a key has probes, and the point that follows a probe most closely
/// wins. So a key takes the same time with any number of members, and moves only with its own
/// member.
class key_ring {
public:
  /// `identities` has a number for each member, which decides its points.
  explicit key_ring(const std::vector<std::uint64_t>& identities) {
    for (std::uint32_t member = 0; member < identities.size(); ++member)
      for (std::uint64_t i = 0; i < points_per_member; ++i)
        points_.emplace_back(mixed(mixed(identities[member]) + i), member);
    std::ranges::sort(points_);
    starts_.resize(std::bit_ceil(points_.size()));
    shift_ = 64 - std::countr_zero(starts_.size());
    std::uint32_t next = 0;
    for (std::uint64_t bucket = 0; bucket < starts_.size(); starts_[bucket++] = next)
      while (next < points_.size() && points_[next].first >> shift_ < bucket)
        ++next;
  }

  /// An index of `identities`, which must not have been empty.
  std::size_t owner_of(std::string_view key) const {
    const std::uint64_t hash = stable_hash(key);
    point nearest{UINT64_MAX, 0};
    for (std::uint64_t i = 0; i < probes; ++i) {
      const std::uint64_t probe = mixed(hash + i);
      std::size_t at = starts_[probe >> shift_];
      while (at < points_.size() && points_[at].first < probe)
        ++at;
      const auto& [place, member] = points_[at != points_.size() ? at : 0];
      nearest = std::min(nearest, point{place - probe, member});
    }
    return nearest.second;
  }

private:
  // With these, the members' shares differ by about 3%.
  static constexpr std::uint64_t points_per_member = 32;
  static constexpr std::uint64_t probes = 16;

  /// A place on the ring, and a member.
  using point = std::pair<std::uint64_t, std::uint32_t>;

  std::vector<point> points_;
  /// For each value of a place's highest bits, the first point at or after it.
  std::vector<std::uint32_t> starts_;
  int shift_ = 0;
};

} // namespace tutti::detail
