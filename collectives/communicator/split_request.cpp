#include "collectives/communicator/split_request.hpp"

namespace tutti::detail {

static_assert(std::has_unique_object_representations_v<split_request>,
              "padding must not reach a peer");

tl::expected<rank_table, request_conflict>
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
