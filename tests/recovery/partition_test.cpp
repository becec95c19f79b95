#include "recovery/killable_job.hpp"

namespace tutti::test {
namespace {

assignments watchful(bool majority) {
  return {{"require_majority", majority ? "true" : "false"},
          {"liveness_timeout", "400ms"},
          {"connect_timeout", "1s"}};
}

/// Cuts the ranks whose bits are in `side` from the others.
void part(killable_job& job, std::uint64_t side) {
  for (int a = 0; a < job.size(); ++a)
    for (int b = 0; b < a; ++b)
      if ((side >> a & 1) != (side >> b & 1))
        job.network().cut(job.core(a).self(), job.core(b).self());
}

std::vector<rank> side_of(int self, std::uint64_t side, int count) {
  std::vector<rank> all;
  for (int i = 0; i < count; ++i)
    if ((side >> i & 1) == (side >> self & 1))
      all.emplace_back(i);
  return all;
}

/// The ranks that each gets from a shrink, with a partition so many steps into it.
std::vector<result<std::vector<rank>>> shrink_across(killable_job& job, std::uint64_t side,
                                                     std::uint64_t steps) {
  job.settle();
  std::vector<request<communicator>> calls(job.size());
  for (int i = 0; i < job.size(); ++i)
    calls[i] = job[i].shrink();
  job.steps(steps);
  part(job, side);
  std::vector<result<std::vector<rank>>> outcomes;
  outcomes.reserve(calls.size());
  for (auto& each : calls)
    outcomes.push_back(job.finish(each).map([](const auto& made) { return made.job_ranks(); }));
  return outcomes;
}

TEST(a_partition, without_the_majority_rule_lets_each_side_shrink_to_itself) {
  for (const std::uint64_t side : {0b00001, 0b01010, 0b00011}) {
    killable_job job{5, watchful(false), {.seed = side}};
    const auto outcomes = shrink_across(job, side, 0);
    for (int i = 0; i < 5; ++i)
      EXPECT_EQ(outcomes[i].value(), side_of(i, side, 5));
  }
}

TEST(a_partition, at_any_step_of_an_agreement_leaves_each_side_of_one_mind) {
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    const std::uint64_t side = 1 + seed * 7 % 30;
    killable_job job{5, watchful(false), {.seed = seed}};
    const auto outcomes = shrink_across(job, side, seed * 4);
    for (int i = 0; i < 5; ++i)
      EXPECT_EQ(outcomes[i].value(), outcomes[side_of(i, side, 5)[0].value()].value()) << seed;
  }
}

TEST(a_partition, with_the_majority_rule_never_gives_two_outcomes) {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    const std::uint64_t side = 1 + seed * 7 % 30;
    killable_job job{5, watchful(true), {.seed = seed}};
    const auto outcomes = shrink_across(job, side, seed * 2);
    std::set<std::vector<rank>> decided;
    for (int i = 0; i < 5; ++i) {
      if (outcomes[i])
        decided.insert(*outcomes[i]);
      else
        EXPECT_TRUE(side_of(i, side, 5).size() < 3 && failed(outcomes[i], errc::expelled)) << seed;
    }
    EXPECT_EQ(decided.size(), 1U) << seed;
  }
}

TEST(a_partition, into_halves_lets_the_side_with_the_lowest_rank_shrink) {
  killable_job job{4, watchful(true)};
  const auto outcomes = shrink_across(job, 0b0101, 0);
  for (const int each : {0, 2})
    EXPECT_EQ(outcomes[each].value(), (std::vector<rank>{0, 2}));
  for (const int each : {1, 3})
    EXPECT_FAILS(outcomes[each], errc::expelled);
}

} // namespace
} // namespace tutti::test
