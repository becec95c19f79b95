#pragma once

#include "collectives/engine/collective.hpp"

namespace tutti::detail {

/// Compares the ranks' calls in one allreduce, since a library's messages carry no signature. For
/// the call's number and each field of its signature, it finds the highest and the lowest value,
/// and a rank that has each. This allreduce is the same for every call, so it cannot itself differ.
class signature_check {
public:
  static constexpr std::size_t word_count = 2 * (1 + signature::field_count);

  /// The ranks combine these with `max`.
  using words = std::span<std::uint64_t, word_count>;

  struct difference {
    int rank;
    /// Our signature with that rank's field in it. Nothing if that rank is at another call, or if
    /// it differs only from other ranks.
    std::optional<signature> theirs;
  };

  static void contribute(const collective& call, words ours) {
    const auto with_rank = [&](std::uint32_t value) {
      return std::uint64_t{value} << 32 | static_cast<std::uint32_t>(call.shape.task.self);
    };
    for (std::size_t item = 0; item < word_count / 2; ++item) {
      const auto value = item_of(call, item);
      ours[2 * item] = value ? with_rank(*value) : 0;
      ours[2 * item + 1] = value ? with_rank(~*value) : 0;
    }
  }

  /// Finds a difference on all ranks, or on none.
  static std::optional<difference> find_difference(const collective& call, words combined) {
    for (std::size_t item = 0; item < word_count / 2; ++item) {
      const auto highest = static_cast<std::uint32_t>(combined[2 * item] >> 32);
      const auto lowest = ~static_cast<std::uint32_t>(combined[2 * item + 1] >> 32);
      if (highest <= lowest)
        continue;
      const auto ours = item_of(call, item);
      const bool below = ours != highest;
      // The rank comes from a peer, so it is forced into range.
      difference found{
          static_cast<int>(static_cast<std::uint32_t>(combined[2 * item + (below ? 0 : 1)]) %
                           call.shape.task.ranks)};
      if (item != 0 && ours)
        found.theirs = call.shape.agreed.with_field(item - 1, below ? highest : lowest);
      return found;
    }
    return std::nullopt;
  }

private:
  static std::optional<std::uint32_t> item_of(const collective& call, std::size_t item) {
    return item == 0 ? call.name.number() : call.shape.agreed.field(item - 1);
  }
};

} // namespace tutti::detail
