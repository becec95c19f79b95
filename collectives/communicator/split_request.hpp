#pragma once

#include "collectives/engine/rank_table.hpp"

#include <tl/expected.hpp>

#include <array>

namespace tutti::detail {

/// What a rank tells all others when they make a communicator from theirs. It travels as these 32
/// bytes, little-endian, in an allgather.
struct split_request {
  enum class purpose : std::uint32_t { split, subset, merge, move };

  purpose what{};
  /// The context that the rank has set aside for the new communicator.
  context_id context{};
  /// Ranks that have the same two words stay together. For a subset it is a digest of the ranks,
  /// and for a move it is the poller.
  std::array<std::uint64_t, 2> colour{};
  std::int64_t order = 0;
};

static_assert(std::has_unique_object_representations_v<split_request>,
              "padding must not reach a peer");

struct request_conflict {
  /// The rank whose request does not fit ours.
  int index;
  const char* differs_in;
};

/// Works out the new communicator of `among.self`, from one request for each rank of `among`.
inline tl::expected<rank_table, request_conflict>
group_from_requests(const rank_table& among, std::span<const split_request> requests) {
  const split_request ours = requests[among.self];
  for (int rank = 0; rank < among.everybody(); ++rank) {
    const split_request& theirs = requests[rank];
    if (theirs.what != ours.what || theirs.context == context_id::world)
      return tl::unexpected{request_conflict{rank, "operation"}};
    if (ours.what != split_request::purpose::split && theirs.colour != ours.colour)
      return tl::unexpected{request_conflict{rank, ours.what == split_request::purpose::move
                                                       ? "poller that they name"
                                                       : "ranks that they name"}};
  }
  std::array sides{std::pair{0, among.size}, std::pair{among.size, among.everybody()}};
  const bool merging = ours.what == split_request::purpose::merge && among.remote_size() != 0;
  const auto precedence = [&](int first) {
    return std::pair{requests[first].order, rank_of(among.members[first].id)};
  };
  if (merging && precedence(among.size) < precedence(0))
    std::swap(sides[0], sides[1]);

  rank_table made;
  for (const auto& [first, end] : sides) {
    std::vector<int> ranks;
    for (int rank = first; rank < end; ++rank)
      if (requests[rank].colour == ours.colour)
        ranks.push_back(rank);
    std::ranges::sort(ranks, {}, [&](int rank) { return std::pair{requests[rank].order, rank}; });
    for (const int rank : ranks) {
      if (rank == among.self)
        made.self = made.everybody();
      made.members.push_back({among.members[rank].id, requests[rank].context});
    }
    if (made.size == 0 || merging)
      made.size = made.everybody();
  }
  return made;
}

} // namespace tutti::detail
