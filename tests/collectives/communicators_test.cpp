#include "collectives/sim_job.hpp"

namespace tutti::test {
namespace {

template <class Call>
ranks made_by(sim_job& job, Call call) {
  ranks all;
  for (auto& each : job.on_all(call))
    all.push_back(each.value());
  return all;
}

using ints = std::vector<int>;

ints members(const communicator& of) {
  ints all;
  for (const rank each : of.job_ranks())
    all.push_back(each.value());
  return all;
}

/// Ranks 4, 0 and 2 on one side, and the others on the other.
ranks two_groups(sim_job& job) {
  std::array<std::vector<rank>, 2> sides{{{4, 0, 2}, {}}};
  for (int odd = 1; odd < job.size(); odd += 2)
    sides[1].emplace_back(odd);
  return made_by(job, [&](const communicator& world, int self) {
    return world.pair(sides[self % 2], sides[1 - self % 2], key{1});
  });
}

TEST(duplicate, has_messages_and_collectives_of_its_own) {
  sim_job job{"aab"};
  const auto copy = made_by(job, [](auto& world, int) { return world.duplicate(); });
  auto first = job[0].send(1, tag{}, std::vector{1});
  auto second = copy[0].send(1, tag{}, std::vector{2});
  EXPECT_EQ(job.finish(copy[1].receive(any_source, any_tag, ints(1))).value().data[0], 2);
  std::list<attempt> attempts;
  for (int i = 0; i < 3; ++i) {
    attempts.emplace_back(i == 1 ? job[i] : copy[i], trial{kind::allreduce, i == 1 ? 5U : 9U});
    attempts.emplace_back(i == 1 ? copy[i] : job[i], trial{kind::allreduce, i == 1 ? 9U : 5U});
  }
  EXPECT_TRUE(job.all_right(attempts));
  // A failure on one of the two communicators does not touch the other.
  EXPECT_FAILS(job.finish(copy[0].barrier(within(1ms))), errc::timed_out);
  EXPECT_TRUE(job.passes({{kind::allgather}}));
}

TEST(split, orders_each_colour_and_translates_the_ranks_of_messages) {
  sim_job job{"aabbbca"};
  // So that the ranks' own numbers for the new communicators differ.
  const auto extra = job.finish(job[3].subset(std::array{rank{3}}, key{})).value();
  const auto parts =
      made_by(job, [](auto& world, int self) { return world.split(self % 2 - 1, -(self / 4)); });
  EXPECT_EQ(members(parts[0]), (ints{4, 6, 0, 2}));
  EXPECT_EQ(members(parts[1]), (ints{5, 1, 3}));
  EXPECT_TRUE(parts[3].rank() == 2 && parts[3].size() == 3 && parts[3].remote_size() == 0);
  for (const std::size_t size : {1, 100'000}) {
    auto send = parts[5].send(2, tag{7}, bytes(size));
    EXPECT_EQ(job.finish(parts[3].probe(any_source, any_tag)).value().source, 0);
    EXPECT_EQ(job.finish(parts[3].receive(0, tag{7}, bytes(size))).value().source, 0);
    auto early = parts[5].receive(any_source, any_tag, bytes(size));
    EXPECT_OK(job.finish(parts[3].send(0, tag{}, bytes(size))));
    EXPECT_EQ(job.finish(early).value().source, 2);
  }
  EXPECT_FAILS(parts[3].send(3, tag{}, bytes{}).wait(), errc::invalid_argument, "0 to 2");
  auto trials = assorted_trials(50, 1, 0);
  EXPECT_TRUE(job.passes(trials, {parts[0], parts[2], parts[4], parts[6]}));
  for (trial& each : trials)
    each.root = 3;
  EXPECT_TRUE(job.passes(trials, {parts[1], parts[3], parts[5]}));
}

TEST(split, by_host_or_numa_node_gives_communicators_that_share_memory) {
  sim_job job{"abaab"};
  for (const locality by : {locality::host, locality::numa_node}) {
    const auto local = made_by(job, [&](auto& world, int) { return world.split(by); });
    EXPECT_EQ(members(local[2]), (ints{0, 2, 3}));
    EXPECT_EQ(members(local[4]), (ints{1, 4}));
    // The first 64 small calls go as messages.
    EXPECT_TRUE(job.passes(std::vector<trial>(65, {kind::allreduce}), local));
    const auto state = detail::communicator_actor::of(local[1]).state();
    EXPECT_EQ(std::get<std::uint64_t>(state.at("served_by_shared")), 1U);
  }
}

TEST(subset, is_made_by_its_ranks_alone_and_several_at_once) {
  sim_job job{5};
  const std::vector<rank> first{3, 1};
  const std::vector<rank> second{1, 4, 3};
  std::array calls{job[3].subset(first, key{1}), job[3].subset(second, key{2}),
                   job[1].subset(second, key{2}), job[1].subset(first, key{1}),
                   job[4].subset(second, key{2})};
  ranks made;
  for (auto& each : calls)
    made.push_back(job.finish(each).value());
  EXPECT_EQ(members(made[3]), (ints{3, 1}));
  EXPECT_TRUE(job.passes({{kind::scan}, {kind::gatherv, 4, 3}}, {made[1], made[2], made[4]}));
  EXPECT_TRUE(job.passes({{kind::alltoall}}));
}

TEST(subset, refuses_lists_that_make_no_sense_or_differ) {
  sim_job job{3};
  const auto subset = [&](int self, std::vector<rank> chosen) {
    return job[self].subset(chosen, key{});
  };
  EXPECT_FAILS(subset(0, {0, 3}).wait(), errc::invalid_argument, "the ranks are 0 to 2");
  EXPECT_FAILS(subset(0, {0, 1, 1}).wait(), errc::invalid_argument, "rank 1 is named twice");
  EXPECT_FAILS(subset(0, {1, 2}).wait(), errc::invalid_argument, "not in its own group");
  EXPECT_FAILS(job[0].merge(false).wait(), errc::invalid_argument, "only one group");
  auto other = subset(1, {1, 0});
  EXPECT_FAILS(job.finish(subset(0, {0, 1})), errc::mismatch, "ranks that they name");
  EXPECT_FAILS(job.finish(other), errc::mismatch, "rank 0");
}

TEST(two_groups, exchange_messages_and_run_every_collective_across) {
  for (const int size : {5, 6}) {
    sim_job job{size, tiny_banks()};
    const auto both = two_groups(job);
    EXPECT_TRUE(both[0].rank() == 1 && both[0].size() == 3 && both[0].remote_size() == size - 3);
    auto send = both[0].send(1, tag{}, bytes(1));
    EXPECT_EQ(job.finish(both[3].receive(any_source, tag{}, bytes(1))).value().source, 1);
    for (int turn = 0; turn < 6; ++turn) {
      auto trials = assorted_trials(std::array{0, 2, 400}[turn % 3], size, turn);
      std::erase_if(trials, [](const trial& it) {
        return it.what == kind::scan || it.what == kind::exscan ||
               (it.in_place && it.what != kind::allreduce);
      });
      trials[turn].options = key{};
      ASSERT_TRUE(job.passes(trials, both));
    }
    EXPECT_FAILS(both[0].scan(in_place, ints(1), sum).wait(), errc::invalid_argument, "two groups");
    EXPECT_FAILS(both[0].broadcast(3, ints(1)).wait(), errc::invalid_argument, "this_root");
  }
}

TEST(two_groups, of_one_rank_each_swap_large_data_in_place) {
  sim_job job{2};
  const auto both = made_by(job, [](const communicator& world, int self) {
    return world.pair(std::array{rank{self}}, std::array{rank{1 - self}}, key{});
  });
  EXPECT_TRUE(job.passes({{kind::allreduce, 30'000, 0, true}}, both));
}

TEST(two_groups, can_be_duplicated_split_and_merged) {
  sim_job job{6};
  const auto both = two_groups(job);
  const auto copy = made_by(job, [&](auto&, int self) { return both[self].duplicate(); });
  EXPECT_EQ(members(copy[1]), (ints{1, 3, 5, 4, 0, 2}));
  EXPECT_TRUE(job.passes({{kind::alltoall}}, copy));
  const auto low =
      made_by(job, [&](auto&, int self) { return both[self].split(self < 3 ? 0 : self); });
  EXPECT_TRUE(members(low[1]) == (ints{1, 0, 2}) && low[1].size() == 1);
  EXPECT_TRUE(members(low[5]) == ints{5} && low[5].remote_size() == 0);
  const auto one = made_by(job, [&](auto&, int self) { return both[self].merge(self % 2 == 1); });
  const auto tied = made_by(job, [&](auto&, int self) { return both[self].merge(true); });
  for (int i = 0; i < 6; ++i) {
    EXPECT_TRUE(members(one[i]) == (ints{4, 0, 2, 1, 3, 5}) && one[i].size() == 6);
    EXPECT_EQ(members(tied[i]), (ints{1, 3, 5, 4, 0, 2}));
  }
  EXPECT_TRUE(job.passes({{kind::exscan}}, one));
}

TUTTI_WITH_EVERY_PROVIDER(freeing);

TEST_P(freeing, with_work_in_flight_lets_it_end_and_then_leaves_no_actor) {
  sim_job job{host_letters, tiny_banks()};
  ASSERT_TRUE(job.passes({{kind::barrier}}));
  const auto residents = job.core(0).actors().adopted().size();
  for (const bool broken : {false, true}) {
    auto copy = made_by(job, [](auto& world, int) { return world.duplicate(); });
    auto receive = copy[0].receive(1, tag{}, bytes(50'000));
    auto send = copy[1].send(0, tag{}, bytes(50'000));
    std::list<attempt> attempts;
    for (; !copy.empty(); copy.pop_back()) {
      attempts.emplace_back(copy.back(), trial{kind::allreduce, 3000});
      if (broken && copy.size() == 2)
        attempts.back().pending.cancel();
      job.settle();
    }
    EXPECT_EQ(static_cast<bool>(job.all_right(attempts)), !broken);
    EXPECT_OK(job.finish(receive));
    job.settle();
    EXPECT_EQ(job.core(0).actors().adopted().size(), residents);
  }
}

TEST(keys, match_calls_that_each_rank_makes_in_another_order_even_with_one_bank) {
  for (const char* host_letters : {"abc", "aaa", "aabb"}) {
    sim_job job{host_letters, tiny_banks(1)};
    std::list<attempt> attempts;
    for (int self = 0; self < job.size(); ++self) {
      // Those without a key stand elsewhere among them on each rank, and keys come twice.
      for (std::uint32_t i = 0; i < 16; ++i) {
        const auto name = self % 2 == 0 ? i % 8 : 7 - i % 8;
        attempts.emplace_back(job[self],
                              trial{.what = name % 3 == 0 ? kind::broadcast : kind::allreduce,
                                    .count = name * 700 + i / 8,
                                    .options = key{name}});
        if (i == self * 5U)
          attempts.emplace_back(job[self], trial{kind::allreduce, 3000});
        job.step();
      }
    }
    EXPECT_TRUE(job.all_right(attempts)) << host_letters;
  }
}

TEST(keys, take_no_bank_before_all_ranks_have_called) {
  sim_job job{"aaa", tiny_banks(1)};
  const trial late{.what = kind::allreduce, .count = 5000, .options = key{1}};
  std::list<attempt> attempts;
  attempts.emplace_back(job[0], late);
  attempts.emplace_back(job[1], late);
  EXPECT_TRUE(job.passes({{.what = kind::allreduce, .count = 5000, .options = key{2}},
                          {.what = kind::allreduce, .count = 5, .options = key{3}}}));
  EXPECT_EQ(job.counter(0, "shared_fragments"), (5000U * 4 + 255) / 256);
  EXPECT_EQ(job.counter(0, "served_by_flat"), 1U);
  attempts.emplace_back(job[2], late);
  EXPECT_TRUE(job.all_right(attempts));
}

} // namespace
} // namespace tutti::test
