#include "collectives/sim_job.hpp"
#include "support/lowered_limit.hpp"

namespace tutti::test {
namespace {

struct cost {
  std::uint64_t steps;
  std::uint64_t bytes;
};

/// As the comments beside the algorithms state them, for `p` a power of two.
cost stated_cost(kind what, algorithm way, std::uint64_t p, std::uint64_t n) {
  const std::uint64_t log = std::bit_width(p - 1);
  const bool scatters = what == kind::scatter || what == kind::scatterv;
  const bool scans = what == kind::scan || what == kind::exscan;
  switch (way) {
  case algorithm::dissemination:
    return {log, 0};
  case algorithm::binomial:
    if (scans)
      return {2 * log - 2, log * n};
    if (what == kind::reduce_scatter)
      return {2 * log, (p + p / 2 - 1) * n};
    return {log, n * (what == kind::broadcast ? log
                      : scatters              ? p - 1
                      : what == kind::gather  ? p / 2
                                              : 1)};
  case algorithm::linear:
    return {1, scatters ? (p - 1) * n : n};
  case algorithm::recursive_doubling:
    return {log, log * n};
  case algorithm::reduce_scatter_allgather:
    return {2 * log, 2 * (p - 1) * n / p};
  case algorithm::ring:
    return what == kind::allreduce
               ? cost{2 * (p - 1), 2 * (p - 1) * n / p}
               : cost{p - 1, what == kind::broadcast || scans ? n : (p - 1) * n};
  case algorithm::bruck:
    return {log, what == kind::allgather ? (p - 1) * n : log * p / 2 * n};
  default:
    return {what == kind::alltoall ? p / 8 : 1, (p - 1) * n};
  }
}

/// Every frame takes one step of the cluster, so the steps of a call are its longest chain.
constexpr detail::sim::conditions lockstep{
    .max_delay = {}, .no_resource = 0, .depth = 4096, .min_delay = 1us};

void check_costs(int size, const std::vector<std::pair<kind, algorithm>>& chosen) {
  assignments changes{{"slab_count", "4096"}, {"slab_size", "1MiB"}, {"algorithms", "none"}};
  for (const auto& [what, way] : chosen)
    changes[2].second =
        forcing(what, way)[0].second + (changes[2].second == "none" ? "" : "," + changes[2].second);
  sim_job job{size, changes, lockstep};
  for (const auto& [what, way] : chosen) {
    SCOPED_TRACE(std::string{name_of(what)} + " by " + detail::algorithm_name_of({what, way}));
    const bool in_shares = what == kind::allreduce && way != algorithm::recursive_doubling;
    const trial it{what, in_shares ? static_cast<std::size_t>(size) : 1, size / 3};
    // The first call also makes connections.
    ASSERT_TRUE(job.passes({it}));
    std::vector<std::uint64_t> before;
    std::list<attempt> attempts;
    for (int i = 0; i < size; ++i) {
      before.push_back(job.counter(i, "flat_bytes_sent"));
      attempts.emplace_back(job[i], it);
    }
    cost seen{};
    for (const attempt& each : attempts)
      for (; !each.pending.ended(); ++seen.steps)
        job.step();
    for (int i = 0; i < size; ++i)
      seen.bytes = std::max(seen.bytes, job.counter(i, "flat_bytes_sent") - before[i]);
    ASSERT_TRUE(job.all_right(attempts));
    const cost stated = stated_cost(what, way, size, it.count * 4);
    EXPECT_EQ(seen.steps, stated.steps);
    EXPECT_EQ(seen.bytes, stated.bytes);
  }
}

TEST(costs, are_as_stated_on_32_ranks) {
  for (const auto& each : all_algorithms())
    if (!detail::parts_vary(each.first))
      check_costs(32, {each});
}

#ifdef TUTTI_SANITIZED
constexpr int many = 128;
#else
constexpr int many = 1024;
#endif

TEST(costs, are_as_stated_on_many_ranks) {
  if (!allow_descriptors_for(many))
    GTEST_SKIP() << "too few descriptors are allowed";
  using enum kind;
  using enum algorithm;
  check_costs(many, {{barrier, dissemination},
                     {broadcast, binomial},
                     {reduce, binomial},
                     {allreduce, recursive_doubling},
                     {scan, recursive_doubling},
                     {exscan, binomial},
                     {gather, binomial},
                     {scatter, binomial},
                     {allgather, bruck}});
  // These would take too long on more ranks.
  check_costs(many / 8, {{broadcast, ring},
                         {allreduce, reduce_scatter_allgather},
                         {gather, linear},
                         {scatter, linear},
                         {allgather, ring},
                         {alltoall, bruck},
                         {reduce_scatter, ring}});
}

TEST(costs, of_small_uneven_parts_that_all_know_are_logarithmic_between_hosts) {
  sim_job job{32};
  ASSERT_TRUE(job.passes({{kind::barrier}}));
  for (const kind what : {kind::allgatherv, kind::reduce_scatterv}) {
    const auto before = job.counter(0, "flat_messages_sent");
    ASSERT_TRUE(job.passes({{what, 6}}));
    EXPECT_EQ(job.counter(0, "flat_messages_sent") - before, 5U) << name_of(what);
  }
}

TEST(hierarchy, serves_many_ranks_on_uneven_hosts) {
  if (!allow_descriptors_for(many))
    GTEST_SKIP() << "too few descriptors are allowed";
  std::string host_letters;
  for (char host = 'A'; std::ssize(host_letters) < many - 24; ++host)
    host_letters.append(1 + host * 7 % 40, host);
  sim_job job{host_letters};
  ASSERT_TRUE(job.passes({{kind::barrier},
                          {kind::broadcast, 9, 77},
                          {kind::allreduce, 9},
                          {kind::reduce, 9, 50, false, false, true}}));
  EXPECT_EQ(job.counter(0, "served_by_hierarchical"), 4U);
}

} // namespace
} // namespace tutti::test
