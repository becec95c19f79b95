#include "collectives/communicator/wishes.hpp"

namespace tutti::detail {

static_assert(std::has_unique_object_representations_v<wish>, "padding must not reach a peer");

tl::expected<rank_table, objection> grant(const rank_table& among, std::span<const wish> wishes) {
  const wish ours = wishes[among.self];
  for (int rank = 0; rank < among.everybody(); ++rank) {
    const wish& theirs = wishes[rank];
    if (theirs.what != ours.what || theirs.context == context_id::world)
      return tl::unexpected{objection{rank, "operation"}};
    if (ours.what != wish::purpose::split && theirs.colour != ours.colour)
      return tl::unexpected{objection{rank, ours.what == wish::purpose::move
                                                ? "poller that they name"
                                                : "ranks that they name"}};
  }
  std::array sides{std::pair{0, among.size}, std::pair{among.size, among.everybody()}};
  const bool merging = ours.what == wish::purpose::merge && among.remote_size() != 0;
  const auto precedence = [&](int first) {
    return std::pair{wishes[first].order, rank_of(among.members[first].place)};
  };
  if (merging && precedence(among.size) < precedence(0))
    std::swap(sides[0], sides[1]);

  rank_table made;
  for (const auto& [first, end] : sides) {
    std::vector<int> ranks;
    for (int rank = first; rank < end; ++rank)
      if (wishes[rank].colour == ours.colour)
        ranks.push_back(rank);
    std::ranges::sort(ranks, {}, [&](int rank) { return std::pair{wishes[rank].order, rank}; });
    for (const int rank : ranks) {
      if (rank == among.self)
        made.self = made.everybody();
      made.members.push_back({among.members[rank].place, wishes[rank].context});
    }
    if (made.size == 0 || merging)
      made.size = made.everybody();
  }
  return made;
}

} // namespace tutti::detail
