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

  static void contribute(const collective& call, words ours);

  /// Finds a difference on all ranks, or on none.
  static std::optional<difference> find_difference(const collective& call, words combined);
};

} // namespace tutti::detail
