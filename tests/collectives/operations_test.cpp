#include "collectives/sim_job.hpp"

namespace tutti::test {
namespace {

// -- Results -------------------------------------------------------------------------------------

struct algorithms : testing::TestWithParam<int> {};

TEST_P(algorithms, agree_with_the_reference_in_every_form_and_at_every_root) {
  const int size = GetParam();
  for (const auto& [what, way] : all_algorithms()) {
    sim_job job{size, forcing(what, way, tiny_banks())};
    std::vector<trial> trials;
    for (int form = 0; form < std::max(size, 8); ++form)
      for (const std::size_t count : {0, 1, 301})
        trials.push_back(
            {what, count, form % size, (form & 1) != 0, (form & 2) != 0, (form & 4) != 0});
    ASSERT_TRUE(job.passes(trials)) << detail::algorithm_names[static_cast<std::size_t>(way)];
  }
}

INSTANTIATE_TEST_SUITE_P(, algorithms, testing::Values(1, 2, 3, 4, 5, 6, 7, 8, 9, 13),
                         testing::PrintToStringParamName());

struct placements : testing::TestWithParam<const char*> {};

TEST_P(placements, give_the_reference_results_with_any_banks_with_keys_and_without) {
  for (const auto& banks : {assignments{}, tiny_banks(), tiny_banks(1)}) {
    sim_job job{GetParam(), banks};
    for (int turn = 0; turn < 6; ++turn) {
      const std::size_t count = std::array{0, 1, 27, 700, 2100, 5}[turn];
      // Among many ranks, more would take long to check.
      if (job.size() >= 10 && count > 27 &&
          (!banks.empty() || count == (job.size() < 20 ? 700 : 2100)))
        continue;
      auto trials = assorted_trials(banks.empty() && turn == 3 && job.size() < 10 ? 20'001 : count,
                                    job.size(), turn);
      for (std::uint32_t i = turn; i < trials.size(); i += 3)
        trials[i].options = key{i % 4};
      ASSERT_TRUE(job.passes(trials));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, placements,
                         testing::Values("abc", "aa", "aaa", "aaaaaaa", "aab", "abb", "abab",
                                         "aaabccc", "abcabab", "aaaaabbbbbbb",
                                         "aaaaaaaaaaaaaaaaaaa", "aaaaaaaaaaaaaaaaaabccccccccccccc",
                                         "abcabcabcabcabcabcabcabcabcabcaba"),
                         [](const auto& each) { return std::string{each.param}; });

TEST(a_large_scan, on_one_host_is_done_in_shares_in_every_form) {
  // With 70,001 elements, the last fragment is too small for shares.
  for (const auto& [size, count] : {std::pair{5, 70'001}, {12, 6'000}, {33, 600}}) {
    sim_job job{std::string(size, 'a')};
    std::vector<trial> trials;
    for (const kind what : {kind::scan, kind::exscan})
      for (int form = 0; form < 8; ++form)
        trials.push_back({what, static_cast<std::size_t>(count), 0, (form & 1) != 0,
                          (form & 2) != 0, (form & 4) != 0});
    ASSERT_TRUE(job.passes(trials)) << size;
    EXPECT_EQ(job.counter(0, "served_by_shared"), trials.size());

    std::list<attempt> calls;
    calls.emplace_back(job[0], trials[0]);
    job.settle();
    EXPECT_FALSE(calls.front().pending.ended()) << "rank 0 has a share of the others' work";
    for (int i = 1; i < size; ++i)
      calls.emplace_back(job[i], trials[0]);
    EXPECT_TRUE(job.all_right(calls));
  }
}

TEST(hierarchy, reaches_every_root) {
  sim_job job{"abbcaca", tiny_banks()};
  std::vector<trial> trials;
  for (int root = 0; root < job.size(); ++root)
    for (const kind what : {kind::broadcast, kind::reduce, kind::gather, kind::scatter})
      for (const bool in_place : {false, true})
        trials.push_back({what, 200, root, in_place});
  ASSERT_TRUE(job.passes(trials));
  EXPECT_EQ(job.counter(0, "served_by_hierarchical"), trials.size());
}

TUTTI_WITH_EVERY_PROVIDER(any_provider);

TEST_P(any_provider, lets_nobody_leave_a_barrier_before_the_last_has_come) {
  sim_job job{host_letters};
  std::set<std::uint64_t> routes_built;
  for (const int last : {3, 0, 1, 2, 3}) {
    std::vector<request<void>> barriers;
    for (int i = 0; i < job.size(); ++i)
      if (i != last)
        barriers.push_back(job[i].barrier());
    job.settle();
    EXPECT_EQ(test_any(barriers), std::nullopt);
    barriers.push_back(job[last].barrier());
    for (auto& each : barriers)
      EXPECT_OK(job.finish(each));
    routes_built.insert(job.counter(0, "routes_built"));
  }
  EXPECT_EQ(job.counter(0, "served_by_" + provider), 5U);
  EXPECT_EQ(routes_built.size(), 1U) << "a repeated call needs no new schedule";
}

TEST_P(any_provider, keeps_the_routes_of_pending_calls_and_of_the_latest) {
  sim_job job{host_letters};
  std::vector<trial> trials;
  for (std::size_t count = 1; count <= 200; ++count)
    trials.push_back({count % 3 == 0 ? kind::allreduce : kind::broadcast, count});
  ASSERT_TRUE(job.passes(trials));
  for (const trial& each : trials)
    ASSERT_TRUE(job.passes({each}));
  const auto built = job.counter(0, "routes_built");
  ASSERT_TRUE(job.passes({trials.end() - 50, trials.end()}));
  EXPECT_EQ(job.counter(0, "routes_built"), built);
  ASSERT_TRUE(job.passes({{kind::broadcast, 201}, trials[0]}));
  EXPECT_EQ(job.counter(0, "routes_built"), built + 2) << "the oldest routes must not pile up";
}

TEST_P(any_provider, reduces_elements_that_are_larger_than_a_bank) {
  using huge = std::array<int, 5000>;
  sim_job job{host_letters, tiny_banks()};
  const auto ends = make_reducer<huge>(
      [](huge left, const huge& right) {
        left.back() = right.back();
        return left;
      },
      in_rank_order);
  for (const auto& got : job.on_all([&](const communicator& world, int self) {
         std::vector<huge> data(2);
         data[1].fill(self + 1);
         return world.allreduce(std::move(data), ends);
       }))
    EXPECT_TRUE(got.value()[1].front() == 1 && got.value()[1].back() == 4);
}

TEST_P(any_provider, never_runs_a_users_reducer_while_somebody_posts) {
  sim_job job{host_letters};
  bool posting = false;
  int runs = 0;
  const auto add = make_reducer<int>(
      [&](int left, int right) {
        EXPECT_FALSE(posting);
        ++runs;
        return left + right;
      },
      commutative);
  for (int last = 0; last < 8; ++last) {
    std::vector<request<std::vector<int>>> calls;
    for (int i = 1; i <= 4; ++i) {
      job.settle();
      posting = true;
      calls.push_back(job[(last + i) % 4].allreduce(std::vector{1}, add));
      posting = false;
    }
    for (auto& each : calls)
      EXPECT_EQ(job.finish(each).value()[0], 4);
  }
  EXPECT_GE(runs, 8 * 3);
}

TEST(buffers, that_are_moved_in_are_kept_and_the_output_is_handed_back) {
  sim_job job{3};
  for (const auto& got : job.on_all([](const communicator& world, int self) {
         return world.allgather(std::vector(self, self), in_parts(std::vector<int>(3), {0, 1, 2}));
       }))
    EXPECT_EQ(got.value(), (std::vector{1, 2, 2}));
  // Dropping such a request lets the call run on.
  (void)job[1].gather(0, std::vector{5}, std::vector<int>{});
  (void)job[2].gather(0, std::vector{6}, std::vector<int>{});
  EXPECT_EQ(job.finish(job[0].gather(0, std::vector{4}, std::vector<int>(3))).value(),
            (std::vector{4, 5, 6}));
}

// -- Bits ----------------------------------------------------------------------------------------

/// Checks that all ranks have the same sum of floats, and returns it with what the other reductions
/// give rank 1.
std::vector<float> float_sums(sim_job& job, std::size_t count) {
  const auto input = [&](int self) {
    std::mt19937 random(self);
    std::vector<float> data(count * job.size());
    for (float& each : data)
      each = std::ldexp(static_cast<float>(random()), static_cast<int>(random() % 16));
    return data;
  };
  const auto totals =
      job.on_all([&](auto& world, int i) { return world.allreduce(input(i), sum); });
  auto all = totals[0].value();
  for (const auto& each : totals)
    EXPECT_TRUE(each.value() == all);
  for (const auto& more :
       {job.on_all([&](auto& world, int i) { return world.reduce(1, in_place, input(i), sum); }),
        job.on_all(
            [&](auto& world, int i) { return world.reduce_scatter(in_place, input(i), sum); })})
    all.insert(all.end(), more[1].value().begin(), more[1].value().end());
  return all;
}

TEST(float_sums, have_the_same_bits_on_every_rank_and_in_every_run) {
  for (const char* host_letters : {"abc", "aaaaa", "aabbbca", "abcdefg"}) {
    for (const std::size_t count : {10, 10'000}) {
      std::set<std::vector<float>> seen;
      for (std::uint64_t seed = 1; seed <= 3; ++seed) {
        sim_job job{host_letters, {}, {.seed = seed}};
        seen.insert(float_sums(job, count));
      }
      EXPECT_EQ(seen.size(), 1U) << host_letters << ' ' << count;
    }
  }
}

TEST(float_sums, are_independent_of_placement_and_algorithm_only_on_request) {
  for (const char* reproducible : {"true", "false"}) {
    std::set<std::vector<float>> seen;
    for (const char* host_letters : {"aaaaaaa", "aabbbca", "abcdefg"}) {
      for (const char* rules :
           {"allreduce:ring,reduce_scatter:ring", "allreduce:recursive_doubling",
            "allreduce:reduce_scatter_allgather,reduce_scatter:pairwise"}) {
        auto changes =
            seen.size() % 2 == 0 || host_letters[1] == 'b' ? tiny_banks() : assignments{};
        changes.insert(changes.end(), {{"reproducible", reproducible}, {"algorithms", rules}});
        sim_job job{host_letters, changes};
        seen.insert(float_sums(job, 100));
      }
    }
    EXPECT_EQ(seen.size() == 1, reproducible == std::string{"true"});
  }
}

} // namespace
} // namespace tutti::test
