#include "collectives/algorithms/selection.hpp"

#include "runtime/base/failure.hpp"

#include <tutti/algorithm_plugin.hpp>

#include <algorithm>

namespace tutti::detail {

namespace {

struct entry {
  collective_kind kind;
  algorithm choice;
  collective_algorithm how;
};

using enum collective_kind;
using enum algorithm;

constexpr auto entries = std::to_array<entry>({
    {barrier, dissemination, {barrier_by_dissemination}},
    {broadcast, binomial, {broadcast_by_binomial_tree}},
    {broadcast, ring, {broadcast_by_ring}},
    {reduce, binomial, {reduce_by_binomial_tree, 3}},
    {allreduce, recursive_doubling, {allreduce_by_recursive_doubling, 2}},
    {allreduce, reduce_scatter_allgather, {allreduce_by_reduce_scatter_allgather, 1}},
    {allreduce, ring, {allreduce_by_ring, 1, 0, false}},
    {scan, binomial, {scan_by_binomial_tree, 3, 0, false}},
    {scan, ring, {scan_by_ring, 2, 0, false}},
    {scan, recursive_doubling, {scan_by_recursive_doubling, 3}},
    {exscan, binomial, {scan_by_binomial_tree, 3, 0, false}},
    {exscan, ring, {scan_by_ring, 2, 0, false}},
    {exscan, recursive_doubling, {scan_by_recursive_doubling, 3}},
    {gather, linear, {gather_linearly}},
    {gather, binomial, {gather_by_binomial_tree, 0, 1}},
    {scatter, linear, {scatter_linearly}},
    {scatter, binomial, {scatter_by_binomial_tree, 0, 1}},
    {allgather, ring, {allgather_by_ring}},
    {allgather, bruck, {allgather_by_bruck, 0, 1}},
    {alltoall, pairwise, {alltoall_pairwise, 1}},
    {alltoall, bruck, {alltoall_by_bruck, 0, 2}},
    {reduce_scatter, ring, {reduce_scatter_by_ring, 2, 0, false}},
    {reduce_scatter, binomial, {reduce_scatter_by_binomial_tree, 0, 2}},
    {reduce_scatter, pairwise, {reduce_scatter_pairwise, 0, 1}},
    {gatherv, linear, {gather_linearly}},
    {scatterv, linear, {scatter_linearly}},
    {allgatherv, ring, {allgather_by_ring}},
    {allgatherv, bruck, {allgather_by_bruck, 0, 1}},
    {alltoallv, pairwise, {alltoall_pairwise, 1}},
    {reduce_scatterv, ring, {reduce_scatter_by_ring, 2, 0, false}},
    {reduce_scatterv, binomial, {reduce_scatter_by_binomial_tree, 0, 2}},
    {reduce_scatterv, pairwise, {reduce_scatter_pairwise, 0, 1}},
});

} // namespace

collective_algorithm choose_algorithm(const problem& given, bool only_standard,
                                      std::span<const algorithm_rule> overrides) {
  if (given.remote != 0)
    return {between_groups, 3};
  // Where ranks do not know each other's sizes, none may choose by its own.
  const auto size = parts_vary(given.kind) && !all_know_parts(given.kind) ? 0 : given.size;
  for (const auto rules : {overrides, default_algorithm_rules()}) {
    for (const algorithm_rule& rule : rules) {
      if (rule.kind != given.kind || size < rule.least_size || given.ranks < rule.least_ranks)
        continue;
      if (rule.choice == of_plugin) {
        // Nothing is known of how it groups the ranks. A simulated node loads no plug-in.
        if (only_standard || rule.loaded == nullptr)
          continue;
        return {nullptr, rule.loaded->scratch, rule.loaded->scratch_per_rank, false, rule.loaded};
      }
      const auto* found = std::ranges::find_if(entries, [&](const entry& each) {
        return each.kind == rule.kind && each.choice == rule.choice;
      });
      TUTTI_ASSERT(found != entries.end());
      if (found->how.standard || !only_standard)
        return found->how;
    }
  }
  assertion_failed("the default rules fit every call", __FILE__, __LINE__);
}

} // namespace tutti::detail
