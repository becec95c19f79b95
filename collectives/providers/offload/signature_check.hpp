#pragma once

#include "collectives/engine/collective.hpp"

namespace tutti::detail {

/// Compares the ranks' calls in one allreduce, since a library's messages carry no signature. For
/// the call's number and each field of its signature, it finds the highest and the lowest value,
/// and a rank that has it. All calls have the same roll call, so that cannot differ itself.
class signature_check {
public:
  static constexpr std::size_t word_count = 2 * (1 + signature::field_count);

  /// The ranks combine these with `max`.
  using words = std::span<std::uint64_t, word_count>;

  struct difference {
    int rank;
    /// Our signature with that rank's field. Nothing if that rank is at another call, or if it is
    /// only others that it differs from.
    std::optional<signature> theirs;
  };

  static void contribute(const collective& call, words ours);

  /// Finds one on all ranks, or on none.
  static std::optional<difference> find_difference(const collective& call, words combined);
};

} // namespace tutti::detail
