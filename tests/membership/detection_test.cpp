// Who is declared dead, when, and who gets to know. The time is virtual.

#include "membership/watched_job.hpp"

#include <tutti/remote.hpp>

#include <caf/scoped_actor.hpp>

namespace tutti::test {
namespace {

TEST(detection, of_a_crash_needs_no_heartbeat_and_reaches_those_without_a_channel) {
  watched_job job{8};
  job.network().crash(detail::process_at(0));
  job.settle();
  for (int i = 1; i < 8; ++i)
    EXPECT_THAT(job.heard[i], ElementsAre(died(0))) << i;
  EXPECT_FAILS(job.finish(job[4].receive(0, label, bytes{})), errc::peer_died, "rank 0");
  EXPECT_TRUE(job.delivers(1, 7));
}

TEST(detection, of_a_frozen_process_comes_within_twelve_seconds_by_default) {
  watched_job job{8};
  auto receive = job[1].receive(5, label, bytes{});
  auto send = job[2].send(5, label, bytes(1 << 20));
  job.settle();
  job.freeze(5);
  job.pass(8s);
  EXPECT_TRUE(job.nobody_heard_anything());
  job.pass(3500ms);
  for (const int i : {0, 1, 2, 3, 4, 6, 7})
    EXPECT_THAT(job.heard[i], ElementsAre(died(5))) << i;
  ASSERT_TRUE(receive.ended() && send.ended());
  EXPECT_FAILS(receive.wait(), errc::peer_died, "rank 5");
  EXPECT_FAILS(send.wait(), errc::peer_died, "rank 5");
}

TEST(detection, crosses_a_whole_frozen_host_in_about_one_timeout) {
  watched_job job{12, {}, 1, "aaaaaaaaaaaa"};
  for (int i = 2; i < 10; ++i)
    job.freeze(i);
  job.pass(12s);
  for (const int i : {0, 1, 10, 11})
    EXPECT_THAT(job.members(i), ElementsAre(0, 1, 10, 11)) << i;
}

TEST(detection, blames_nobody_when_the_whole_job_was_held_up) {
  watched_job job{4};
  job.step(1h);
  job.pass(10s);
  EXPECT_TRUE(job.nobody_heard_anything());
}

TEST(detection, can_be_turned_off) {
  watched_job job{3, {.liveness_timeout = 0s}};
  job.freeze(1);
  job.pass(30s);
  job.thaw(1);
  EXPECT_TRUE(job.delivers(0, 1));
  EXPECT_TRUE(job.nobody_heard_anything());
  EXPECT_EQ(job.pings(0), 0U);
}

TEST(detection, costs_each_process_the_same_in_a_job_of_any_size) {
  for (const int ranks : {4, 32}) {
    watched_job job{ranks};
    for (int i = 1; i < ranks; ++i)
      ASSERT_TRUE(job.delivers(0, i));
    const auto before = job.pings(0);
    job.pass(5s);
    // Eleven beats at most, of two neighbours and one channel in turn.
    EXPECT_THAT(job.pings(0) - before, testing::AllOf(testing::Ge(20U), testing::Le(33U))) << ranks;
  }
}

TEST(the_declared_dead, is_told_so_and_stays_out) {
  watched_job job{4};
  auto waiting = job[2].receive(any_source, label, bytes{});
  job.settle();
  job.freeze(2);
  job.pass(12s);
  auto late = job[2].send(0, label, bytes(8));
  job.thaw(2);
  job.pass(2s);
  EXPECT_THAT(job.heard[2], ElementsAre(std::pair{change_kind::expelled, 2}));
  EXPECT_FAILS(job.finish(waiting), errc::expelled, "declared dead");
  EXPECT_FAILS(job.finish(job[2].send(1, label, bytes(8))), errc::expelled);
  EXPECT_FAILS(job.finish(job[0].receive(2, label, bytes(8))), errc::peer_died);
  for (const int i : {0, 1, 3})
    EXPECT_THAT(job.heard[i], ElementsAre(died(2))) << i;
}

TEST(the_declared_dead, is_told_by_the_handshake_when_it_has_no_channel) {
  watched_job job{3};
  ASSERT_OK(job.finish(job.node(1).quiesce(2s)));
  job.pass(4s);
  EXPECT_THAT(job.heard[0], ElementsAre(died(1)));
  ASSERT_OK(job.finish(job.node(1).resume()));
  job.pass(1s);
  EXPECT_THAT(job.heard[1], ElementsAre(std::pair{change_kind::expelled, 1}));
  EXPECT_THAT(job.members(2), ElementsAre(0, 2));
}

TEST(leaving, is_no_death_and_takes_no_majority_away) {
  watched_job job{5};
  for (int i = 0; i < 4; ++i) {
    job.core(i).begin_stop();
    job.pass(1s);
    EXPECT_EQ(job.heard[4].back(), std::pair(change_kind::left, i));
  }
  EXPECT_FALSE(job.expelled(4));
  EXPECT_THAT(job.members(4), ElementsAre(4));
}

TEST(a_subscriber, hears_who_is_there_and_then_each_change) {
  watched_job job{4};
  job.network().crash(detail::process_at(3));
  job.settle();
  const caf::scoped_actor self{job.node(0).system()};
  job.node(0).subscribe(caf::actor_cast<caf::actor>(self));
  job.settle();
  job.network().crash(detail::process_at(1));
  job.settle();
  job.core(2).begin_stop();
  job.pass(1s);
  std::vector<std::pair<change_kind, int>> heard;
  for (bool more = true; more;)
    self->receive(
        [&](const membership_change& change) {
          heard.emplace_back(change.what, change.who.rank.value());
        },
        caf::after(0s) >> [&] { more = false; });
  const auto joined = [](int rank) { return std::pair{change_kind::joined, rank}; };
  EXPECT_THAT(heard, ElementsAre(joined(0), joined(1), joined(2), died(1),
                                 std::pair{change_kind::left, 2}));
}

} // namespace
} // namespace tutti::test
