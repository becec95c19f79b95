#pragma once

#include "collectives/engine/call_runner.hpp"

namespace tutti::detail {

/// Which ranks of a communicator share a host.
struct host_map {
  host_map(const node_context& node, const rank_table& ranks);

  /// Each host's ranks, in order. The first is its leader. Hosts are sorted by their leaders.
  std::vector<std::vector<int>> ranks;
  /// For each rank, the index of its host in `ranks`.
  std::vector<int> of;

  int count() const { return static_cast<int>(ranks.size()); }
  bool leads(int rank) const { return ranks[of[rank]].front() == rank; }

  /// The number of `rank` among the ranks of its host.
  int local_rank_of(int rank) const {
    const auto& there = ranks[of[rank]];
    return static_cast<int>(std::ranges::lower_bound(there, rank) - there.begin());
  }
};

/// Adds the built-in providers that suit the communicator and that the settings allow.
void add_built_in_providers(call_runner& runner, call_planner& planner);

// Each returns null to decline the communicator.
std::unique_ptr<provider> make_shared_provider(call_runner& runner, const host_map& where);
std::unique_ptr<provider> make_hierarchical_provider(call_runner& runner, const host_map& where);
std::unique_ptr<provider> make_offload_provider(call_runner& runner, const host_map& where);

} // namespace tutti::detail
