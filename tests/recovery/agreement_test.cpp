#include "recovery/killable_job.hpp"

namespace tutti::test {
namespace {

std::uint64_t all_but(int bit) {
  return ~(std::uint64_t{1} << bit % 64);
}

std::vector<rank> list_of(const std::set<int>& some) {
  return {some.begin(), some.end()};
}

TEST(agree, gives_all_the_and_of_their_flags_in_order_or_by_key) {
  killable_job job{7};
  std::vector<std::array<request<agreement>, 4>> calls(7);
  job.in_any_order(7, [&](int i) {
    calls[i][0] = job[i].agree(all_but(i));
    calls[i][2 + i % 2] = job[i].agree(5, key{static_cast<std::uint32_t>(i % 2)});
    calls[i][1] = job[i].agree(all_but(i + 1));
    calls[i][3 - i % 2] = job[i].agree(6, key{static_cast<std::uint32_t>(1 - i % 2)});
  });
  for (auto& each : calls) {
    EXPECT_EQ(job.finish(each[0]).value(), agreement{~0x7fULL});
    EXPECT_EQ(job.finish(each[1]).value(), agreement{~0xfeULL});
    EXPECT_EQ(job.finish(each[2]).value(), agreement{4});
    EXPECT_EQ(job.finish(each[3]).value(), agreement{4});
  }
}

TEST(agree, is_the_same_for_all_when_ranks_die_meanwhile_and_others_decide_and_go) {
  for (std::uint64_t seed = 0; seed < 84 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const int count = 2 + static_cast<int>(seed % 7);
    killable_job job{count, {{"require_majority", "false"}}, {.seed = seed}};
    ranks handles = job.duplicates();
    std::vector<request<agreement>> calls(count);
    job.in_any_order(count, [&](int i) { calls[i] = handles[i].agree(all_but(i)); });
    std::map<int, agreement> outcomes;
    for (int steps = 0; std::ranges::any_of(calls, &request<agreement>::valid); ++steps) {
      // If all who knew of a departure have gone too, a rank takes up to 12 s to find it out.
      ASSERT_LT(steps, 12'200) << "it hangs";
      job.step(steps < 200 ? 5us : 1ms);
      if (job.random() % 12 == 0 && job.dead.size() < seed % 4) {
        const auto victim = job.random() % 2 == 0 ? job.dead.size() : job.random();
        job.kill(static_cast<int>(victim % count));
        calls[victim % count] = {};
      }
      for (int i = 0; i < count; ++i) {
        if (!calls[i].valid() || !calls[i].ended())
          continue;
        outcomes[i] = std::exchange(calls[i], {}).wait().value();
        switch (job.random() % 4) {
        case 0:
          drop(handles[i]);
          break;
        case 1:
          job.core(i).begin_stop();
          break;
        case 2:
          job.kill(i);
          break;
        default:
          break;
        }
      }
    }
    for (const auto& [self, got] : outcomes) {
      EXPECT_EQ(got, outcomes.begin()->second);
      for (int i = 0; i < count; ++i) {
        const bool absent = std::ranges::count(got.absent, i) != 0;
        EXPECT_EQ((got.flags & ~all_but(i)) != 0, absent);
        EXPECT_TRUE(!absent || (job.dead.contains(i) && !outcomes.contains(i)));
      }
    }
  }
}

TEST(agree, counts_a_rank_that_frees_or_stops_without_calling_as_absent) {
  killable_job job{5};
  ranks handles = job.duplicates();
  drop(handles[4]);
  std::array calls{handles[1].agree(3), handles[3].agree(6)};
  job.settle();
  EXPECT_FALSE(calls[0].ended());
  drop(handles[0]);
  job.core(2).begin_stop();
  for (auto& each : calls)
    EXPECT_EQ(job.finish(each).value(), (agreement{2, {0, 2, 4}}));
}

TEST(agree, can_be_called_while_others_are_still_making_the_communicator) {
  std::uint64_t early = 0;
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    killable_job job{5, {}, {.seed = seed, .max_delay = 200us}};
    std::array<request<communicator>, 5> making;
    std::array<request<agreement>, 5> calls;
    ranks made;
    for (int i = 0; i < 5; ++i)
      making[i] = job[i].duplicate();
    for (; made.size() < 5; job.step()) {
      for (int i = 0; i < 5; ++i) {
        early += job.manager_counter(i, "early_notices");
        if (!calls[i].valid() && making[i].ended())
          calls[i] = made.emplace_back(making[i].wait().value()).agree(all_but(i));
      }
    }
    for (auto& each : calls)
      EXPECT_EQ(job.finish(each).value(), agreement{~0x1fULL}) << seed;
  }
  EXPECT_GT(early, 0U);
}

TEST(agree, goes_on_for_the_others_past_one_ranks_deadline) {
  killable_job job{3};
  EXPECT_FAILS(job.finish(job[0].agree(3, within(1ms))), errc::timed_out);
  auto second = job[0].agree(8);
  std::array calls{job[1].agree(7), job[2].agree(6), job[1].agree(9), job[2].agree(8)};
  EXPECT_EQ(job.finish(calls[0]).value(), agreement{2});
  EXPECT_EQ(job.finish(second).value(), agreement{8});
}

TEST(agree, against_shrink_is_a_mismatch_on_all_and_harms_nothing) {
  killable_job job{2};
  auto agreeing = job[0].agree(1);
  EXPECT_FAILS(job.finish(job[1].shrink()), errc::mismatch, "agree, and others shrink");
  EXPECT_FAILS(job.finish(agreeing), errc::mismatch);
  EXPECT_TRUE(job.can_sum(job.world()));
}

TEST(two_groups, get_each_others_flags_and_shrink_to_two_groups) {
  killable_job job{5};
  const std::vector<rank> odd{3, 1};
  const std::vector<rank> even{0, 2, 4};
  ranks sides;
  for (auto& each : job.on_all([&](auto& on, int i) {
         return i % 2 == 0 ? on.pair(even, odd, key{}) : on.pair(odd, even, key{});
       }))
    sides.push_back(each.value());
  job.kill(2);
  std::map<int, std::pair<request<agreement>, request<communicator>>> calls;
  for (const int i : {0, 1, 3, 4})
    calls[i] = {sides[i].agree(all_but(i)), sides[i].shrink()};
  EXPECT_EQ(job.finish(calls[0].first).value(), (agreement{~0b01010ULL, {1}}));
  EXPECT_EQ(job.finish(calls[1].first).value(), (agreement{~0b10001ULL, {3}}));
  const auto of_four = job.finish(calls[4].second).value();
  const auto of_one = job.finish(calls[1].second).value();
  EXPECT_EQ(of_four.job_ranks(), (std::vector<rank>{0, 4, 3, 1}));
  EXPECT_EQ(of_one.job_ranks(), (std::vector<rank>{3, 1, 0, 4}));
  auto send = of_four.send(1, label, bytes(1));
  EXPECT_EQ(job.finish(of_one.receive(any_source, label, bytes(1))).value().source, 1);
}

/// Sums until that fails, then revokes and shrinks, as a program would.
struct survivor {
  void poll() {
    if (shrinking.valid() && shrinking.ended()) {
      on = std::exchange(shrinking, {}).wait().value();
      history.push_back(on.job_ranks());
      sums = 0;
    } else if (summing.valid() && summing.ended()) {
      const auto got = std::exchange(summing, {}).wait();
      EXPECT_TRUE(!got || *got == std::vector(count, on.size()));
      sums += got ? 1 : 0;
      if (!got) {
        on.revoke();
        shrinking = on.shrink();
      }
    }
    if (!shrinking.valid() && !summing.valid())
      summing = on.allreduce(std::vector(count, 1), sum);
  }

  communicator on;
  std::size_t count;
  request<std::vector<int>> summing;
  request<communicator> shrinking;
  std::vector<std::vector<rank>> history;
  int sums = 0;
};

/// Kills so many at random steps, and expects the others to end up summing among themselves.
void survive(killable_job& job, std::size_t deaths, std::size_t count, std::uint64_t rarity) {
  std::map<int, survivor> living;
  for (int i = 0; i < job.size(); ++i)
    living.emplace(i, survivor{job[i], count});
  const auto recovered = [&](const auto& each) {
    return each.second.sums >= 2 && std::cmp_equal(each.second.on.size(), living.size());
  };
  for (int steps = 0; job.dead.size() < deaths || !std::ranges::all_of(living, recovered);
       ++steps) {
    ASSERT_LT(steps, 20'000) << "it hangs";
    job.step(steps % 50 == 49 ? 10ms : 20us);
    if (job.dead.size() < deaths && job.random() % rarity == 0) {
      const auto victim =
          std::next(living.begin(), job.random() % 2 == 0 ? 0 : job.random() % living.size());
      job.kill(victim->first);
      living.erase(victim);
    }
    for (auto& [index, each] : living)
      each.poll();
  }
  std::set<int> left;
  for (auto& [index, each] : living) {
    EXPECT_EQ(each.history, living.begin()->second.history);
    left.insert(index);
  }
  EXPECT_EQ(living.begin()->second.on.job_ranks(), list_of(left));
}

TUTTI_WITH_EVERY_PROVIDER(survivors);

TEST_P(survivors, of_deaths_at_any_step_shrink_alike_and_carry_on) {
  for (std::uint64_t seed = 0; seed < 25 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const std::string seven = provider == "flat"     ? "abcdefg"
                              : provider == "shared" ? "aaaaaaa"
                                                     : "aabbbcc";
    killable_job job{seven, {{"require_majority", "false"}}, {.seed = seed}};
    survive(job, 1 + seed % 4, seed % 3 == 0 ? 5000 : 3, 5 + seed * 2);
  }
}

TEST(hundreds_of_ranks, agree_and_shrink_while_some_die) {
  constexpr int count = 300;
  killable_job job{count};
  std::map<int, std::pair<request<agreement>, request<communicator>>> calls;
  for (int i = 0; i < count; ++i)
    calls[i] = {job[i].agree(i == 299 ? 5 : 7), job[i].shrink()};
  for (const int victim : {77, 0, 1, 5, 298}) {
    job.steps(12);
    job.kill(victim);
    calls.erase(victim);
  }
  std::optional<std::pair<agreement, std::vector<rank>>> first;
  for (auto& [self, both] : calls) {
    const std::pair got{job.finish(both.first).value(),
                        job.finish(both.second).value().job_ranks()};
    first = first.value_or(got);
    ASSERT_EQ(got, first);
  }
  EXPECT_EQ(first->first.flags, 5U);
  EXPECT_EQ(first->second.size(), calls.size());
}

TEST(shrink, leaves_out_a_rank_that_called_it_and_whose_death_another_saw_before_calling) {
  killable_job job{4};
  std::array early{job[0].shrink(), job[1].shrink(), job[3].shrink()};
  job.settle();
  job.kill(3);
  EXPECT_FALSE(job.finish(job[2].receive(3, label, bytes(1))));
  EXPECT_EQ(job.finish(job[2].shrink()).value().job_ranks(), (std::vector<rank>{0, 1, 2}));
}

TEST(shrink, gives_a_working_communicator_after_a_deadline_and_a_revoke) {
  killable_job job{"aabb"};
  EXPECT_FAILS(job.finish(job[1].barrier(within(1ms))), errc::timed_out);
  for (const bool revoking : {false, true}) {
    if (revoking)
      job[2].revoke();
    ranks fresh;
    for (auto& each : job.on_all([](auto& on, int) { return on.shrink(); }))
      fresh.push_back(each.value());
    EXPECT_TRUE(job.can_sum(fresh));
    EXPECT_EQ(job[0].revoked(), revoking);
    EXPECT_FALSE(fresh[0].revoked());
  }
}

} // namespace
} // namespace tutti::test
