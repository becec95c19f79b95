#include "collectives/providers/catalogue.hpp"

namespace tutti::detail {

host_map::host_map(const node_context& node, const rank_table& all) {
  std::map<directory::host_id, int> known;
  for (int rank = 0; rank < all.size; ++rank) {
    // Asks the first poller, since another may not have heard of a newcomer yet.
    const auto [host, fresh] =
        known.try_emplace(node.first().peers().host_of(all.members[rank].id), count());
    if (fresh)
      ranks.emplace_back();
    ranks[host->second].push_back(rank);
    of.push_back(host->second);
  }
}

void add_built_in_providers(call_runner& runner, call_planner& planner) {
  constexpr int score_step = 10;
  if (runner.ranks().remote_size() != 0)
    return;
  const host_map where{runner.node(), runner.ranks()};
  for (const auto& [who, make] : {std::pair{provider_id::shared, &make_shared_provider},
                                  {provider_id::hierarchical, &make_hierarchical_provider},
                                  {provider_id::offload, &make_offload_provider}})
    if (auto made = planner.allowed(who).any() ? make(runner, where) : nullptr)
      planner.add({std::string{name_of(who)}, static_cast<int>(who) * score_step,
                   planner.allowed(who), std::move(made)});
}

} // namespace tutti::detail
