#include "recovery/killable_job.hpp"

namespace tutti::test {
namespace {

request<communicator> create(killable_job& job, int self, std::initializer_list<int> listed,
                             deadline limit = {}, key name = {}) {
  std::vector<process> members;
  for (const int each : listed)
    members.push_back({each});
  return communicator::of(job.node(self), members, name, limit);
}

TEST(a_list, makes_a_communicator_in_its_order_and_its_key_can_be_used_again) {
  killable_job job{"aabbc"};
  for (int round = 0; round < 3; ++round) {
    const std::array listed{4, 1, 0, 3};
    std::array<request<communicator>, 4> calls;
    job.in_any_order(4, [&](int i) {
      calls[i] = create(job, listed[i], {4, 1, 0, 3});
      job.pass(round * 600ms);
    });
    ranks made;
    for (auto& each : calls)
      made.push_back(job.finish(each).value());
    EXPECT_EQ(made[3].job_ranks(), (std::vector<rank>{4, 1, 0, 3}));
    EXPECT_EQ(made[3].rank(), 3);
    EXPECT_TRUE(job.can_sum(made));
  }
  EXPECT_EQ(job.finish(create(job, 2, {2})).value().size(), 1);
}

TEST(lists, that_differ_fail_and_a_second_try_works) {
  using lists = std::array<std::initializer_list<int>, 3>;
  for (std::uint64_t seed = 0; seed < 16; ++seed) {
    killable_job job{3, {}, {.seed = seed}};
    const auto differ = [&](const lists& each_has, const std::set<int>& fine) {
      std::array<request<communicator>, 3> calls;
      job.in_any_order(3, [&](int i) {
        calls[i] = create(job, i, each_has[i]);
        job.pass(seed / 4 * 800ms);
      });
      for (int i = 0; i < 3; ++i) {
        const auto got = job.finish(calls[i]);
        EXPECT_TRUE(fine.contains(i) ? succeeded(got) : failed(got, errc::mismatch, "differ"))
            << seed;
      }
    };
    if (seed % 4 == 0)
      differ({{{0, 1, 2}, {0, 2, 1}, {0, 1, 2}}}, {});
    else if (seed % 4 == 1)
      differ({{{0, 1}, {0, 1}, {0, 1, 2}}}, {0, 1});
    else if (seed % 4 == 2)
      differ({{{0, 1, 2}, {1, 2}, {1, 2}}}, {1, 2});
    else
      differ({{{0, 1}, {1, 2}, {2, 0}}}, {});
    std::array calls{create(job, 2, {0, 1, 2}), create(job, 0, {0, 1, 2}),
                     create(job, 1, {0, 1, 2})};
    for (auto& each : calls)
      EXPECT_OK(job.finish(each)) << seed;
  }
}

TEST(a_list, with_a_death_at_any_step_gives_an_error_or_a_communicator_that_shrinks) {
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    killable_job job{4, {}, {.seed = seed}};
    const auto victim = static_cast<int>(seed % 2 * 2);
    std::map<int, request<communicator>> calls;
    job.in_any_order(4, [&](int i) {
      if (i != victim || seed % 3 != 0)
        calls[i] = create(job, i, {0, 1, 2, 3});
    });
    job.steps(seed / 2);
    job.kill(victim);
    calls.erase(victim);
    std::vector<request<communicator>> shrinks;
    for (auto& [self, each] : calls)
      if (const auto made = job.finish(each))
        shrinks.push_back(made->shrink());
      else
        EXPECT_EQ(made.error().peer(), rank{victim}) << seed << made.error();
    ranks fresh;
    for (auto& each : shrinks)
      fresh.push_back(job.finish(each).value());
    EXPECT_TRUE(job.can_sum(fresh)) << seed;
  }
}

TEST(a_list, names_who_is_missing_at_a_deadline_and_tells_the_others) {
  killable_job job{4};
  auto patient = create(job, 1, {0, 1, 2, 3});
  EXPECT_FAILS(job.finish(create(job, 0, {0, 1, 2, 3}, within(5ms))), errc::timed_out,
               "waited for rank 2 (host sim), rank 3");
  EXPECT_FAILS(job.finish(patient), errc::timed_out);
  EXPECT_FAILS(job.finish(create(job, 2, {0, 1, 2, 3})), errc::timed_out);
}

TEST(a_list, that_makes_no_sense_is_refused) {
  killable_job job{2, {{"connect_timeout", "100ms"}}};
  EXPECT_FAILS(create(job, 0, {}).wait(), errc::invalid_argument, "is not in the list");
  EXPECT_FAILS(create(job, 0, {0, 0}).wait(), errc::invalid_argument, "rank 0 is named twice");
  EXPECT_FAILS(create(job, 0, {0, -1}).wait(), errc::invalid_argument, "no job has rank -1");
  EXPECT_FAILS(job.finish(create(job, 0, {0, 7})), errc::unreachable, "rank 7 with incarnation 0");
  auto first = create(job, 0, {0, 1});
  EXPECT_FAILS(job.finish(create(job, 0, {0, 1})), errc::invalid_argument, "has not ended");
  job.core(0).begin_stop();
  EXPECT_FAILS(job.finish(first), errc::cancelled, "stopped");
}

} // namespace
} // namespace tutti::test
