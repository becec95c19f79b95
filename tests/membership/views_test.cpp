// Leases, numbered views, and who counts for a majority. The time is virtual.

#include "membership/watched_job.hpp"

namespace tutti::test {
namespace {

TEST(a_view, has_the_same_rising_number_for_all) {
  watched_job job{5};
  const auto number_on_all = [&](const std::vector<int>& ranks) {
    std::set<std::uint64_t> numbers;
    for (const int each : ranks) {
      const auto agreed = job.finish(job.node(each).view()).value();
      EXPECT_EQ(agreed.members.size(), ranks.size());
      numbers.insert(agreed.number);
    }
    EXPECT_EQ(numbers.size(), 1U);
    return *numbers.begin();
  };
  EXPECT_EQ(number_on_all({0, 1, 2, 3, 4}), 1U);
  job.crash(0);
  job.settle();
  EXPECT_EQ(number_on_all({1, 2, 3, 4}), 2U);
  job.freeze(3);
  job.pass(12s);
  EXPECT_EQ(number_on_all({1, 2, 4}), 3U);
}

TEST(a_view, is_not_given_to_a_minority) {
  watched_job job{5};
  job.pass(1s);
  job.cut({0, 1}, {2, 3, 4});
  job.crash(1);
  job.settle();
  EXPECT_FAILS(job.finish(job.node(0).view(within(5s))), errc::timed_out);
  EXPECT_FAILS(job.finish(job.node(0).view()), errc::expelled);
}

TEST(a_lease, is_renewed_and_has_ended_when_a_frozen_process_is_removed) {
  watched_job job{3};
  job.pass(20s);
  for (int each = 0; each < 3; ++each)
    EXPECT_GT(job.node(each).lease_left(), 9s);
  job.freeze(0);
  ASSERT_TRUE(job.run_until([&] { return !job.heard[1].empty() || !job.heard[2].empty(); }, 12s));
  EXPECT_EQ(job.node(0).lease_left(), 0s);
  EXPECT_GT(job.node(2).lease_left(), 9s);
}

TEST(a_lease, is_given_up_for_a_quiesce_and_comes_back) {
  watched_job job{3};
  ASSERT_OK(job.finish(job.node(0).quiesce()));
  EXPECT_EQ(job.node(0).lease_left(), 0s);
  job.pass(30s);
  ASSERT_OK(job.finish(job.node(0).resume()));
  EXPECT_EQ(job.finish(job.node(0).view()).value().number, 1U);
  EXPECT_GT(job.node(0).lease_left(), 9s);
}

TEST(a_majority, is_not_needed_for_a_kill_in_a_job_of_two) {
  for (const int victim : {0, 1}) {
    watched_job job{2};
    job.pass(1s);
    // With something unread, the victim's connection is reset, as a firewall might do.
    job.freeze(victim);
    auto unread = job[1 - victim].send(victim, label, bytes(8));
    job.settle();
    job.kill(victim);
    job.pass(50ms);
    EXPECT_THAT(job.heard[1 - victim], ElementsAre(died(victim)));
    job.pass(30s);
    EXPECT_FALSE(job.expelled(1 - victim));
  }
}

TEST(a_majority, is_not_needed_on_one_host) {
  watched_job job{4, {}, 1, "aaaa"};
  job.pass(1s);
  for (const int each : {0, 1, 2})
    job.freeze(each);
  job.pass(12s);
  EXPECT_THAT(job.members(3), ElementsAre(3));
  EXPECT_FALSE(job.expelled(3));
}

TEST(a_majority, is_counted_among_those_that_are_left) {
  watched_job job{7};
  for (const std::vector<int>& lost : {std::vector{0, 1, 2}, {6, 5}, {4}}) {
    for (const int each : lost)
      job.vanish(each);
    job.pass(13s);
  }
  EXPECT_THAT(job.members(3), ElementsAre(3));
  EXPECT_FALSE(job.expelled(3));
}

TEST(a_majority, stays_with_one_process_when_all_others_leave_at_once) {
  for (int stayer = 0; stayer < 24; ++stayer) {
    for (const auto stagger : {0us, 30us}) {
      watched_job job{24, {}, static_cast<std::uint64_t>(stayer)};
      for (const int each : job.all_but({stayer})) {
        job.core(each).begin_stop();
        job.pass(stagger);
      }
      job.pass(300ms);
      EXPECT_EQ(std::ranges::count(job.heard[stayer], change_kind::left,
                                   &std::pair<change_kind, int>::first),
                23)
          << stayer;
      job.pass(11s);
      EXPECT_FALSE(job.expelled(stayer));
    }
  }
}

TEST(a_stop, waits_for_a_frozen_peer_no_longer_than_it_takes_to_detect_one) {
  watched_job job{2};
  job.freeze(0);
  job.core(1).begin_stop();
  EXPECT_TRUE(job.run_until([&] { return job.core(1).stopped(); }, 13s));
}

} // namespace
} // namespace tutti::test
