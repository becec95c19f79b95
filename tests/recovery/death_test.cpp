#include "recovery/killable_job.hpp"

namespace tutti::test {
namespace {

TUTTI_WITH_EVERY_PROVIDER(a_death);

TEST_P(a_death, at_any_step_of_any_collective_leaves_nobody_hanging_or_wrong) {
  for (std::uint64_t seed = 0; seed < 48 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    killable_job job{std::string{host_letters} + host_letters.back(), tiny_banks(), {.seed = seed}};
    ASSERT_TRUE(job.random() % 3 == 0 || job.passes({{kind::barrier}}));
    const auto victim = static_cast<int>(job.random() % 5);
    const trial what{.what = static_cast<kind>(seed % 16),
                     .count = job.random() % 2 == 0 ? 3U : 2100U,
                     .root = static_cast<int>(job.random() % 5),
                     .options = job.random() % 3 == 0 ? call_options{key{}} : call_options{}};
    std::array<std::list<attempt>, 5> attempts;
    const bool calls = job.random() % 4 != 0;
    job.in_any_order(5, [&](int i) {
      for (int repeat = 0; repeat < 2 && (calls || i != victim); ++repeat)
        attempts[i].emplace_back(job[i], what);
    });
    job.steps(job.random() % 40);
    // Its memory stays shared, so it has to stop working too.
    job.actor(victim).hold();
    job.kill(victim);
    for (int i = 0; i < 5; ++i) {
      for (attempt& each : attempts[i]) {
        if (i == victim)
          continue;
        if (const auto got = job.finish(each.pending))
          EXPECT_TRUE(each.right());
        else
          EXPECT_EQ(got.error().peer(), rank{victim}) << got.error();
      }
    }
    job.actor(victim).release();
    for (attempt& each : attempts[victim]) {
      each.pending.cancel();
      (void)job.finish(each.pending);
    }
  }
}

TEST_P(a_death, does_not_keep_a_communicator_from_being_freed) {
  for (int victim = 0; victim < 4; ++victim) {
    killable_job job{host_letters};
    ranks handles = job.duplicates();
    ASSERT_TRUE(job.can_sum(handles));
    job.kill(victim);
    job.in_any_order(4, [&](int i) { drop(handles[i]); });
    job.pass(200ms);
    for (int i = 0; i < 4; ++i)
      EXPECT_TRUE(i == victim || job.manager_counter(i, "communicators") == 1) << victim << i;
  }
}

TEST_P(a_death, while_a_communicator_is_made_leaves_none_whose_collectives_hang) {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    killable_job job{host_letters, {}, {.seed = seed}};
    std::vector<request<communicator>> calls;
    for (int i = 0; i < 4; ++i)
      calls.push_back(job[i].split(i == 3 ? 1 : 0));
    job.steps(seed * 2);
    job.kill(3);
    std::vector<request<void>> barriers;
    for (auto& each : std::span{calls}.first(3))
      if (const auto made = job.finish(each))
        barriers.push_back(made->barrier());
    for (auto& each : barriers)
      EXPECT_EQ(job.finish(each).has_value(), barriers.size() == 3) << seed;
  }
}

TEST_P(a_death, is_not_needed_for_a_collective_to_fail_without_a_rank_that_has_freed_it) {
  for (const bool started : {false, true}) {
    killable_job job{host_letters};
    ranks handles = job.duplicates();
    ASSERT_TRUE(!started || job.can_sum(handles));
    drop(handles[1]);
    std::array calls{handles[0].barrier(), handles[2].barrier(), handles[3].barrier()};
    for (auto& each : calls)
      EXPECT_FAILS(job.finish(each), errc::peer_left, "has left the communicator");
  }
}

TEST(a_wildcard_receive, outlives_a_death_which_lost_ranks_reports) {
  killable_job job{9};
  auto waiting = job[0].receive(any_source, label, bytes(1));
  auto first = job[0].lost_ranks(1);
  auto second = job[0].lost_ranks(2);
  EXPECT_TRUE(job.finish(job[0].lost_ranks()).value().empty());
  job.kill(5);
  EXPECT_EQ(job.finish(first).value(), std::vector<rank>{5});
  EXPECT_FALSE(second.ended());
  job.core(3).begin_stop();
  EXPECT_EQ(job.finish(second).value(), (std::vector<rank>{5, 3}));
  EXPECT_FALSE(waiting.ended());
  auto send = job[7].send(0, label, bytes(1));
  EXPECT_EQ(job.finish(waiting).value().source, 7);
  EXPECT_FAILS(job.finish(job[0].lost_ranks(3, within(1ms))), errc::timed_out);
  EXPECT_FAILS(job[0].lost_ranks(9).wait(), errc::invalid_argument);
}

TEST(a_wildcard_receive, fails_if_its_sender_dies_in_the_middle_of_the_message) {
  killable_job job{3};
  auto send = job[1].send(0, label, bytes(8 << 20));
  ASSERT_OK(job.finish(job[0].probe(1, label)));
  auto waiting = job[0].receive(any_source, label, bytes(8 << 20));
  job.kill(1);
  EXPECT_FAILS(job.finish(waiting), errc::peer_died, "rank 1");
}

} // namespace
} // namespace tutti::test
