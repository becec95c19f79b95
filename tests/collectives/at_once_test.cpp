// Small calls, which end as they are posted if the others' data is there.

#include "collectives/sim_job.hpp"

namespace tutti::test {
namespace {

constexpr std::array one_way{kind::broadcast, kind::reduce,  kind::scan,    kind::exscan,
                             kind::gather,    kind::scatter, kind::gatherv, kind::scatterv};
constexpr std::array symmetric{kind::barrier,   kind::allreduce,      kind::allgather,
                               kind::alltoall,  kind::reduce_scatter, kind::allgatherv,
                               kind::alltoallv, kind::reduce_scatterv};

void expect_to_end_at_once(sim_job& job, int rank, const trial& it) {
  const auto before = job.counter(rank, "ended_at_once");
  attempt call{job[rank], it};
  ASSERT_TRUE(call.pending.ended()) << it;
  EXPECT_TRUE(call.right());
  EXPECT_EQ(job.counter(rank, "ended_at_once"), before + 1) << it;
}

TEST(a_one_way_call, ends_at_once_on_every_rank_if_the_writers_come_first) {
  sim_job job{"aaaa"};
  for (const kind what : one_way) {
    // The first fits a cell, and the second takes a bank.
    for (const std::size_t count : {1, 200}) {
      const bool to_root = what == kind::reduce || what == kind::gather || what == kind::gatherv;
      const trial it{what, count, to_root ? 3 : 0};
      ASSERT_TRUE(job.passes({it}));
      for (int i = 0; i < 4; ++i)
        ASSERT_NO_FATAL_FAILURE(expect_to_end_at_once(job, i, it));
    }
  }
  EXPECT_EQ(job.counter(2, "served_by_shared"), 4 * one_way.size());
}

TEST(a_one_way_call, ends_at_once_with_a_size_that_no_call_has_had) {
  sim_job job{"aa"};
  ASSERT_TRUE(job.passes({{kind::broadcast, 100}}));
  for (std::size_t count = 1; count < 100; ++count)
    for (int i = 0; i < 2; ++i)
      ASSERT_NO_FATAL_FAILURE(expect_to_end_at_once(job, i, {kind::broadcast, count}));
}

// A step would also flush the sends of a run of such calls, which should share packets.
TEST(a_one_way_call, between_hosts_does_not_poll_for_its_message) {
  sim_job job{"ab", {}, {.max_delay = {}, .no_resource = 0}};
  const trial it{kind::broadcast, 3};
  ASSERT_TRUE(job.passes({it}));
  std::list<attempt> calls;
  EXPECT_TRUE(calls.emplace_back(job[0], it).pending.ended());
  EXPECT_FALSE(calls.emplace_back(job[1], it).pending.ended());
  EXPECT_TRUE(job.all_right(calls));
}

TEST(a_one_way_call, between_hosts_ends_at_once_if_its_messages_have_come) {
  sim_job job{"ab", {}, {.no_resource = 0}};
  for (const kind what : std::span{one_way}.first(6)) {
    const trial it{what, 3, what == kind::reduce || what == kind::gather ? 1 : 0};
    ASSERT_TRUE(job.passes({it}));
    for (int i = 0; i < 2; ++i) {
      ASSERT_NO_FATAL_FAILURE(expect_to_end_at_once(job, i, it));
      job.settle();
    }
  }
}

TEST(a_small_call, between_hosts_fails_if_its_attempt_finds_a_message_that_differs) {
  sim_job job{"ab", {}, {.no_resource = 0}};
  std::array<std::uint32_t, 1> sent{1};
  std::array<std::uint32_t, 2> got{};
  ASSERT_TRUE(job.passes({{kind::broadcast, 1}, {kind::broadcast, 2}}));
  EXPECT_OK(job.finish(job[0].broadcast(0, sent)));
  job.settle();
  EXPECT_FAILS(job.finish(job[1].broadcast(0, got)), errc::mismatch, "the size");
}

TEST(a_symmetric_call, ends_at_once_on_the_rank_that_comes_last) {
  sim_job job{"aaaa"};
  for (const kind what : symmetric) {
    for (const std::size_t count : {1, 200}) {
      for (const bool in_place : {false, true}) {
        const trial it{what, count, 0, in_place};
        ASSERT_TRUE(job.passes({it}));
        std::list<attempt> calls;
        for (const int i : {3, 0, 1})
          EXPECT_FALSE(calls.emplace_back(job[i], it).pending.ended()) << it;
        EXPECT_TRUE(calls.emplace_back(job[2], it).pending.ended()) << it;
        ASSERT_TRUE(job.all_right(calls));
      }
    }
  }
}

TEST(a_symmetric_call, between_hosts_ends_at_once_if_its_message_lies_in_the_transport) {
  sim_job job{"ab", {}, {.max_delay = {}, .no_resource = 0}};
  for (const kind what : std::span{symmetric}.first(4)) {
    const trial it{what, 3};
    ASSERT_TRUE(job.passes({it}));
    std::list<attempt> first;
    EXPECT_FALSE(first.emplace_back(job[0], it).pending.ended()) << it;
    ASSERT_NO_FATAL_FAILURE(expect_to_end_at_once(job, 1, it));
    ASSERT_TRUE(job.all_right(first));
  }
}

TEST(a_symmetric_call, between_hosts_fails_if_its_attempt_polls_a_revocation_or_another_call) {
  for (const bool revokes : {true, false}) {
    sim_job job{"ab", {}, {.max_delay = {}, .no_resource = 0}};
    std::array<std::uint32_t, 1> word{};
    ASSERT_TRUE(job.passes({{kind::allreduce}, {kind::barrier}}));
    const auto theirs = revokes ? request<void>{} : job[0].allreduce(in_place, word, sum);
    if (revokes)
      job[0].revoke();
    EXPECT_FAILS(job.finish(job[1].barrier()), revokes ? errc::revoked : errc::mismatch, "rank 0");
  }
}

// Nobody else would answer the rank's peers.
TEST(a_symmetric_call, leaves_its_caller_to_poll_if_there_is_no_progress_thread) {
  sim_job job{"aa", {{"background_progress", "false"}}};
  for (int round = 0; round < 3; ++round)
    ASSERT_TRUE(job.passes({{kind::allreduce}}));
  EXPECT_EQ(job.counter(0, "ended_at_once") + job.counter(1, "ended_at_once"), 0U);
}

TEST(a_symmetric_call, keeps_its_deadline_after_it_has_written) {
  for (const char* hosts : {"aa", "ab"}) {
    sim_job job{hosts};
    ASSERT_TRUE(job.passes({{kind::barrier}}));
    EXPECT_FAILS(job.finish(job[0].barrier(within(1s))), errc::timed_out, "barrier");
  }
}

TEST(an_uneven_call, takes_no_part_whose_writer_gives_it_another_size) {
  sim_job job{"aa"};
  const std::array<std::uint32_t, 4> sent{1, 2, 3, 4};
  std::array<std::array<std::uint32_t, 4>, 2> got{};
  const auto exchange = [&](int i, std::size_t for_rank_1) {
    return job[i].alltoall(in_parts(sent, {2, i == 0 ? for_rank_1 : 2}), in_parts(got[i], {2, 2}));
  };
  for (const auto& outcome : job.on_all([&](auto&, int i) { return exchange(i, 2); }))
    ASSERT_OK(outcome);
  got = {};
  auto first = exchange(0, 1);
  EXPECT_FAILS(job.finish(exchange(1, 1)), errc::mismatch, "the size");
  EXPECT_EQ(got[1], (std::array<std::uint32_t, 4>{}));
  (void)job.finish(first);
}

TEST(a_small_call, is_right_among_others_whichever_ranks_are_ahead) {
  for (std::uint64_t seed = 1; seed <= 12; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    sim_job job{
        seed <= 6 ? "aaa" : "abc",
        seed % 2 == 0 ? tiny_banks() : assignments{},
        {.seed = seed, .completion_delay = seed % 3 == 0 ? 10us : 0us, .native_access = true}};
    std::vector<trial> calls;
    while (calls.size() < 600) {
      const auto& kinds = job.random() % 4 == 0 ? symmetric : one_way;
      calls.push_back({kinds[job.random() % kinds.size()], job.random() % 3 * 20,
                       static_cast<int>(job.random() % 3), job.random() % 4 == 0});
    }
    // Each rank makes its next call when the last has ended, as a blocking program does.
    std::array<std::list<attempt>, 3> made;
    const auto all_made = [&] {
      const int i = static_cast<int>(job.random() % 3);
      for (auto burst = job.random() % 100; burst > 0 && made[i].size() < calls.size() &&
                                            (made[i].empty() || made[i].back().pending.ended());
           --burst)
        made[i].emplace_back(job[i], calls[made[i].size()]);
      return std::ranges::all_of(made, [&](auto& each) { return each.size() == calls.size(); });
    };
    EXPECT_TRUE(job.run_until(all_made, 600s));
    for (int i = 0; i < 3; ++i) {
      ASSERT_TRUE(job.all_right(made[i]));
      EXPECT_GT(job.counter(i, "ended_at_once"), seed <= 6 ? 50U : 5U);
    }
  }
}

TEST(a_one_way_call, takes_no_data_of_a_call_that_differs) {
  sim_job job{"aa"};
  ASSERT_TRUE(job.passes({{kind::broadcast, 2}, {kind::broadcast, 3}}));
  std::array<std::uint32_t, 3> sent{1, 2, 3};
  std::array<std::uint32_t, 2> got{};
  EXPECT_OK(job.finish(job[0].broadcast(0, sent)));
  EXPECT_FAILS(job.finish(job[1].broadcast(0, got)), errc::mismatch, "the size");
  EXPECT_EQ(got, (std::array<std::uint32_t, 2>{}));
  job.settle();
  EXPECT_FAILS(job.finish(job[0].broadcast(0, sent)), errc::mismatch, "the size");
}

TEST(a_one_way_call, still_checks_its_buffers) {
  sim_job job{"aa"};
  ASSERT_TRUE(job.passes({{kind::scan, 2}}));
  std::array<std::uint32_t, 3> words{};
  const std::span all{words};
  EXPECT_FAILS(job[0].scan(all.first(2), all.last(2), sum).wait(), errc::invalid_argument,
               "overlap");
  EXPECT_TRUE(job.passes({{kind::scan, 2}}));
}

} // namespace
} // namespace tutti::test
