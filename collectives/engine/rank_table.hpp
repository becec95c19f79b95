#pragma once

#include "actors/core/envelope.hpp"

#include <algorithm>
#include <bit>
#include <optional>
#include <span>
#include <vector>

namespace tutti::detail {

/// A rank of a communicator. Each process numbers its communicators itself, so making one needs no
/// agreement, and a message carries its receiver's number.
struct member {
  process_id id;
  context_id context;
};

/// The ranks that run a schedule together, in the order in which it numbers them.
using team = std::vector<member>;

/// Adds an item to the hash of a list, by which ranks check that they named the same ranks.
constexpr std::uint64_t extend_hash(std::uint64_t hash, std::uint64_t item) {
  return std::rotl((hash + item + 1) * 0x9e3779b97f4a7c15, 29);
}

/// The ranks of a communicator as one of them sees them.
struct rank_table {
  /// Our own group, and then the remote group if there are two.
  team members;
  int self = 0;
  int size = 0;

  int everybody() const { return static_cast<int>(members.size()); }
  int remote_size() const { return everybody() - size; }
  context_id context() const { return members[self].context; }

  std::optional<int> index_of(process_id peer) const {
    const auto found = std::ranges::find(members, peer, &member::id);
    return found != members.end() ? std::optional{static_cast<int>(found - members.begin())}
                                  : std::nullopt;
  }

  /// The ranks that messages and roots name: the remote group if there is one, else ours.
  std::span<const member> peers() const {
    return std::span{members}.subspan(remote_size() == 0 ? 0 : size);
  }
};

} // namespace tutti::detail
