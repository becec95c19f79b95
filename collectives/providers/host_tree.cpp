#include "collectives/providers/host_tree.hpp"

#include <algorithm>
#include <map>
#include <numeric>

namespace tutti::detail {

host_tree::host_tree(std::span<const cpu_place> places) {
  std::vector<int> left(places.size());
  std::iota(left.begin(), left.end(), 0);
  // For each rank that is left, one more than the last rank that it stands for.
  std::vector<int> end(places.size());
  std::iota(end.begin(), end.end(), 1);

  const auto add_level = [&](std::vector<int>& ranks) {
    const auto count = (ranks.size() + widest_group - 1) / widest_group;
    std::vector<int> firsts;
    for (std::size_t i = 0; i < count; ++i) {
      const std::vector group(ranks.data() + ranks.size() * i / count,
                              ranks.data() + ranks.size() * (i + 1) / count);
      for (const int rank : std::span{group}.subspan(1))
        keeps_order = std::exchange(end[group[0]], end[rank]) == rank && keeps_order;
      firsts.push_back(group[0]);
      groups.push_back(group);
    }
    ranks = std::move(firsts);
  };

  enum level : std::uint8_t { cache, numa_node, host };
  for (const level shared : {cache, numa_node, host}) {
    std::map<std::pair<int, int>, std::vector<int>> together;
    for (const int rank : std::exchange(left, {}))
      together[{shared <= numa_node ? places[rank].numa_node : 0,
                shared <= cache ? places[rank].l3_cache : 0}]
          .push_back(rank);
    for (auto& [place, ranks] : together) {
      while (ranks.size() > 1)
        add_level(ranks);
      left.push_back(ranks[0]);
    }
    std::ranges::sort(left);
  }
}

} // namespace tutti::detail
