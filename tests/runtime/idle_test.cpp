// What a thread does while it has no work: spinning, yielding, moving and sleeping.

#include "runtime/progress/idle_policy.hpp"

#include <gmock/gmock.h>

using namespace tutti::detail;
using namespace std::chrono_literals;

namespace {

TEST(idle_policy, in_a_crowd_yields_for_a_while_before_it_sleeps) {
  idler idle{idle_policy::choose(1h, {0}, {{0}, {0}}, {})};
  const auto start = std::chrono::steady_clock::now();
  while (idle.linger()) {
  }
  EXPECT_GE(std::chrono::steady_clock::now() - start, 500us);
}

TEST(idle_policy, spins_only_when_every_rank_can_have_a_cpu) {
  const auto spin = [](const std::vector<std::vector<int>>& ranks, std::optional<double> quota) {
    return idle_policy::choose(1ms, ranks.front(), ranks, quota).spin;
  };
  EXPECT_EQ(spin({{0, 1}, {0, 1}}, {}), 1ms);
  EXPECT_EQ(spin({{0}, {1}, {2}}, {}), 1ms);
  EXPECT_EQ(spin({{0, 1}, {0, 1}}, 2.0), 1ms);
  EXPECT_EQ(spin({{0, 1}, {0, 1}, {0, 1}}, {}), 0ms);
  EXPECT_EQ(spin({{0}, {0}, {1, 2, 3}}, {}), 0ms);
  EXPECT_EQ(spin({{0, 1}, {0, 1}}, 1.5), 0ms);
}

TEST(idle_policy, under_a_quota_sleeps_at_once) {
  idler idle{idle_policy::choose(1ms, {0, 1}, {{0, 1}}, 0.5)};
  EXPECT_FALSE(idle.linger());
}

TEST(idle_policy, avoids_yielding_for_a_while_if_yields_keep_costing_time_slices) {
  yield_record record;
  const auto lose = [&](duration start, duration lost) {
    record.note(time_point{start}, time_point{start + lost});
  };
  const auto yields_at = [&](duration now) { return record.worthwhile(time_point{now}); };
  lose(1s, 3ms);
  lose(1010ms, 20us);
  EXPECT_TRUE(yields_at(1011ms));
  lose(2s, 3ms);
  EXPECT_TRUE(yields_at(2003ms)) << "the last loss is long ago";
  lose(2010ms, 3ms);
  EXPECT_FALSE(yields_at(2050ms));
  EXPECT_TRUE(yields_at(2100ms));
  lose(2100ms, 1h);
  EXPECT_FALSE(yields_at(1h + 2150ms)) << "the rival is still there after the ban";
  EXPECT_TRUE(yields_at(1h + 2200ms));
}

TEST(yield_record, takes_turns_only_while_its_yields_let_another_thread_run_briefly) {
  yield_record record;
  EXPECT_FALSE(record.takes_turns());
  record.note(time_point{1s}, time_point{1s + 5us});
  EXPECT_TRUE(record.takes_turns());
  record.note_alone();
  EXPECT_FALSE(record.takes_turns());
  record.note(time_point{2s}, time_point{2s + 5us});
  record.note(time_point{3s}, time_point{3s + 3ms});
  EXPECT_FALSE(record.takes_turns());
}

TEST(takeover_delay, grows_slowly_while_checks_are_in_vain) {
  takeover_delay delay;
  const auto pass = [&](duration time) {
    for (duration passed{}; passed < time; delay.lengthen())
      passed += delay.current();
    return delay.current();
  };
  EXPECT_EQ(delay.current(), 1ms);
  EXPECT_LT(pass(10ms), 2ms);
  EXPECT_EQ(pass(1s), 8ms);
  delay.reset();
  EXPECT_EQ(delay.current(), 1ms);
}

TEST(takeover_delay, lets_ranks_that_began_at_different_times_check_together) {
  takeover_delay delay;
  const auto next_check = [&](duration now) { return now + delay.pause_from(time_point{now}); };
  EXPECT_EQ(next_check(64ms + 10us), 65ms);
  EXPECT_EQ(next_check(64ms + 700us), 65ms);
  EXPECT_EQ(next_check(64ms + 950us), 66ms) << "a check at once would be in vain";
  while (delay.current() < 5ms)
    delay.lengthen();
  EXPECT_EQ(next_check(65ms), 68ms);
  EXPECT_EQ(next_check(67ms), 68ms);
}

TEST(spin_record, lets_more_chances_pass_after_each_miss_until_a_spin_succeeds) {
  spin_record record;
  const auto passed_after_miss = [&] {
    record.note_miss();
    int passed = 0;
    while (!record.take_chance())
      ++passed;
    return passed;
  };
  std::vector<int> passed(9);
  std::ranges::generate(passed, passed_after_miss);
  EXPECT_THAT(passed, testing::ElementsAre(0, 1, 3, 7, 15, 31, 63, 63, 63));
  record.note_success();
  EXPECT_EQ(passed_after_miss(), 0);
}

std::vector<int> homes_of(const std::vector<std::vector<int>>& ranks) {
  std::vector<int> homes(ranks.size());
  for (std::size_t i = 0; i < ranks.size(); ++i)
    homes[i] = idle_policy::choose(1ms, ranks[i], ranks, {}, i).home.number;
  return homes;
}

TEST(home_cpu, is_dealt_out_in_blocks_among_ranks_that_crowd_the_same_cpus) {
  const std::vector<int> left{0, 2};
  const std::vector<int> right{1, 3};
  EXPECT_THAT(homes_of({left, right, left, right, left, right, left}),
              testing::ElementsAre(0, 1, 0, 1, 2, 3, 2));
  EXPECT_EQ(idle_policy::choose(1ms, left, std::vector(5, left), {}).home.ranks, 3);
}

TEST(home_cpu, is_not_given_where_there_is_room_or_no_choice_or_the_ranks_are_unalike) {
  EXPECT_THAT(homes_of({{0, 1, 2, 3}, {0, 1, 2, 3}}), testing::Each(-1));
  EXPECT_THAT(homes_of({{0}, {0}, {0}}), testing::Each(-1));
  EXPECT_THAT(homes_of({{0, 1}, {0, 1}, {0, 1}, {1}}), testing::Each(-1));
}

TEST(home_cpu, is_one_for_each_rank_on_a_full_host) {
  EXPECT_THAT(homes_of({{0, 1}, {0, 1}}), testing::ElementsAre(0, 1));
}

TEST(stacking_record, asks_for_a_move_after_several_turns_and_less_often_while_that_is_in_vain) {
  stacking_record record;
  time_point now{1h};
  const auto moves_in = [&](duration span) {
    int moves = 0;
    for (const auto end = now + span; now < end; now += 100us)
      moves += record.note_turn(now) ? 1 : 0;
    return moves;
  };
  EXPECT_EQ(moves_in(300us), 0);
  record.note_alone();
  EXPECT_EQ(moves_in(300us), 0);
  EXPECT_EQ(moves_in(100us), 1);
  EXPECT_EQ(moves_in(1s), 7);
  now += 1min;
  EXPECT_EQ(moves_in(5ms), 2);
}

TEST(arming_delay, outlasts_the_steps_of_a_program_unless_they_are_long) {
  arming_delay delay;
  const duration first = delay.current();
  delay.note_return(30ms);
  delay.note_return(1ms);
  EXPECT_EQ(delay.current(), 60ms);
  delay.note_return(200ms);
  EXPECT_EQ(delay.current(), 256ms);
  delay.note_return(1s);
  EXPECT_EQ(delay.current(), first);
}

TEST(share_meter, finds_a_cpu_overfull_only_if_the_thread_wanted_more_than_it_got) {
  share_meter meter;
  time_point now{};
  duration cpu_time{};
  const auto overfull = [&](duration ran, duration yielded) {
    meter.note_yield(yielded);
    return meter.finds_cpu_overfull({.number = 1, .ranks = 4}, now += 20ms, cpu_time += ran);
  };
  EXPECT_FALSE(overfull(5ms, 15ms)) << "it is one of four";
  EXPECT_TRUE(overfull(4ms, 16ms)) << "it is one of five";
  EXPECT_FALSE(overfull(1ms, 3ms)) << "it has slept";
}

} // namespace
