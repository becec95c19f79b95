// Cuts, partitions and bad links, with default settings. The time is virtual.

#include "membership/watched_job.hpp"

namespace tutti::test {
namespace {

using detail::sim::cut_kind;

struct a_cut : testing::TestWithParam<cut_kind> {};
INSTANTIATE_TEST_SUITE_P(, a_cut, testing::Values(cut_kind::drop, cut_kind::reject),
                         [](const auto& each) {
                           return each.param == cut_kind::drop ? "dropping" : "rejecting";
                         });

TEST_P(a_cut, that_heals_within_the_timeout_loses_nothing_and_tells_nobody) {
  for (int seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    watched_job job{4, {}, static_cast<std::uint64_t>(seed)};
    job.pass(1s + seed * 83ms);
    // With three sides, none has a majority meanwhile.
    if (seed % 3 == 0)
      job.cut({0}, {1}, GetParam());
    if (seed % 3 == 1)
      job.cut_one_way({2, 3}, {0, 1}, GetParam());
    else
      job.cut({0, 1}, {2, 3}, GetParam());
    auto send = job[0].send(2, label, pattern(1 << 20, 3));
    job.pass(7900ms);
    job.heal();
    EXPECT_EQ(job.finish(job[2].receive(0, label, bytes(1 << 20))).value().data,
              pattern(1 << 20, 3));
    job.pass(12s);
    EXPECT_TRUE(job.nobody_heard_anything());
  }
}

TEST_P(a_cut, that_lasts_stops_the_minority_before_the_majority_goes_on) {
  for (const std::vector<int>& minority : {std::vector{0, 3}, {2, 4}}) {
    watched_job job{5};
    const auto majority = job.all_but(minority);
    auto waiting = job[minority[0]].receive(minority[1], label, bytes{});
    job.pass(1s);
    job.cut(minority, majority, GetParam());
    const auto anybody_goes_on = [&] {
      return std::ranges::any_of(majority, [&](int each) { return !job.heard[each].empty(); });
    };
    ASSERT_TRUE(job.run_until(anybody_goes_on, 12s));
    for (const int each : minority)
      EXPECT_THAT(job.heard[each], ElementsAre(std::pair{change_kind::expelled, each}));
    EXPECT_FAILS(job.finish(waiting), errc::expelled, "majority");
    job.heal();
    job.pass(1s);
    for (const int each : majority)
      EXPECT_EQ(job.members(each), majority);
    EXPECT_TRUE(job.delivers(majority[0], majority[2]));
  }
}

TEST_P(a_cut, into_halves_leaves_the_side_with_the_lowest_rank) {
  watched_job job{4};
  job.cut({0, 3}, {1, 2}, GetParam());
  job.pass(12s);
  EXPECT_TRUE(job.expelled(1) && job.expelled(2));
  EXPECT_THAT(job.members(3), ElementsAre(0, 3));
}

TEST_P(a_cut, without_the_majority_rule_makes_two_jobs_that_never_meet_again) {
  watched_job job{5, {.require_majority = false}};
  job.cut({0, 3}, {1, 2, 4}, GetParam());
  job.pass(13s);
  job.heal();
  job.pass(3s);
  for (const int i : {0, 3})
    EXPECT_THAT(job.members(i), ElementsAre(0, 3));
  for (const int i : {1, 2, 4})
    EXPECT_THAT(job.members(i), ElementsAre(1, 2, 4));
  EXPECT_TRUE(job.delivers(0, 3));
  EXPECT_FAILS(job.finish(job[0].send(1, label, bytes{})), errc::peer_died);
}

TEST_P(a_cut, of_one_link_removes_its_later_end_and_no_other) {
  for (const auto& [one, other] : {std::pair{0, 1}, {0, 3}, {2, 5}}) {
    watched_job job{6};
    ASSERT_TRUE(job.delivers(one, other));
    job.cut({one}, {other}, GetParam());
    auto receive = job[one].receive(other, label, bytes{});
    job.pass(14s);
    ASSERT_TRUE(receive.ended());
    EXPECT_FAILS(receive.wait(), errc::peer_died);
    EXPECT_THAT(job.core(other).why_stopped().cause, testing::HasSubstr("cannot reach each other"));
    for (const int each : job.all_but({other}))
      EXPECT_EQ(job.members(each), job.all_but({other}));
  }
}

TEST_P(a_cut, of_several_links_removes_the_process_that_they_share) {
  for (const int sick : {0, 2}) {
    watched_job job{7};
    job.cut({sick}, {1, 3}, GetParam());
    ASSERT_TRUE(job.run_until([&] { return job.expelled(sick); }, 14s));
    job.pass(12s);
    for (const int each : job.all_but({sick}))
      EXPECT_EQ(job.members(each), job.all_but({sick}));
  }
}

TEST_P(a_cut, towards_one_process_removes_that_one) {
  watched_job job{4};
  job.cut_one_way({1, 2, 3}, {0}, GetParam());
  job.pass(12s);
  EXPECT_TRUE(job.expelled(0));
  EXPECT_THAT(job.members(2), ElementsAre(1, 2, 3));
}

TEST(a_partition, of_a_large_job_is_settled_in_the_same_time) {
  watched_job job{64};
  job.pass(1s);
  // The whole top of the tree is on the smaller side.
  std::vector<int> minority;
  for (int i = 0; i < 64; i += 4)
    minority.insert(minority.end(), {i});
  job.cut(minority, job.all_but(minority), cut_kind::drop);
  job.pass(12s);
  for (const int each : job.all_but(minority))
    ASSERT_EQ(job.members(each), job.all_but(minority)) << each;
}

TEST(a_flapping_link, harms_nobody) {
  watched_job job{3};
  job.flap({0}, {1, 2}, 3s, 1s, cut_kind::drop);
  job.pass(30s);
  EXPECT_TRUE(job.delivers(0, 2));
  EXPECT_TRUE(job.nobody_heard_anything());
}

TEST(a_slow_link, harms_nobody) {
  watched_job job{3};
  job.pass(1s);
  job.delay({2}, {0, 1}, 700ms, 300ms);
  job.delay({0, 1}, {2}, 700ms, 300ms);
  job.pass(30s);
  EXPECT_TRUE(job.nobody_heard_anything());
}

TEST(a_shortage, is_blamed_on_no_peer) {
  watched_job job{8};
  job.pass(1s);
  job.starve(2, true);
  auto out = job[2].send(5, label, pattern(8, 1));
  auto in = job[6].send(2, label, pattern(8, 2));
  job.pass(25s);
  job.starve(2, false);
  EXPECT_EQ(job.finish(job[5].receive(2, label, bytes(8))).value().data, pattern(8, 1));
  EXPECT_EQ(job.finish(job[2].receive(6, label, bytes(8))).value().data, pattern(8, 2));
  EXPECT_TRUE(job.nobody_heard_anything());
}

TEST(a_shortage, that_does_not_pass_ends_the_process_that_has_it) {
  watched_job job{8};
  job.pass(1s);
  job.starve(2, true);
  auto out = job[2].send(5, label, bytes(8), within(2min));
  job.pass(60s);
  EXPECT_FAILS(job.finish(out), errc::expelled, "cannot reach each other");
  EXPECT_EQ(job.members(5), job.all_but({2}));
}

} // namespace
} // namespace tutti::test
