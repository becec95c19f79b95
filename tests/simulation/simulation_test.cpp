// The real actors over `sim`, under random traffic and faults. SIMULATION_SEEDS=FIRST:COUNT chooses
// the seeds, and a count of 1 tells that seed's story.

#include "simulation/episode.hpp"

namespace tutti::test {
namespace {

TEST(random_jobs, end_each_operation_once_lose_nothing_agree_and_keep_their_budgets) {
  std::uint64_t first = 1;
  std::uint64_t count = 60;
  if (const char* wanted = std::getenv("SIMULATION_SEEDS")) {
    std::istringstream words{wanted};
    char colon = 0;
    ASSERT_TRUE(words >> first >> colon >> count && colon == ':') << "write FIRST:COUNT";
  }
  const auto system = detail::make_actor_system();
  const auto* outcome = testing::UnitTest::GetInstance()->current_test_info()->result();
  episode_counts counts;
  for (auto seed = first; seed < first + count && counts.events["failed seeds"] < 20; ++seed) {
    // Beforehand, so that a crash leaves it too.
    std::cout << "seed " << seed << std::endl;
    const int failures = outcome->total_part_count();
    episode{seed, system, counts, count == 1}.run();
    if (outcome->total_part_count() > failures) {
      ++counts.events["failed seeds"];
      ADD_FAILURE() << "replay it with SIMULATION_SEEDS=" << seed << ":1";
    }
  }
  for (const auto& [event, times] : counts.events)
    std::cout << event << ": " << times << '\n';
  for (const char* event : {"crashes", "restarts", "joins", "leaves", "cuts", "freezes", "quiesces",
                            "expulsions", "recoveries", "full pools"})
    EXPECT_TRUE(count < 60 || counts.events[event] > 0) << "no seed led to " << event;
}

// In these, a third process hears from two that have declared each other dead.
TEST(random_jobs, take_no_word_of_a_death_from_the_dead) {
  const auto system = detail::make_actor_system();
  episode_counts counts;
  for (const std::uint64_t seed : {243, 9606, 11851, 44523, 77335}) {
    SCOPED_TRACE(seed);
    episode{seed, system, counts, false}.run();
  }
}

TEST(random_jobs, replay_from_their_seeds) {
  const auto system = detail::make_actor_system();
  const auto history = [&](std::uint64_t first) {
    episode_counts counts;
    for (auto seed = first; seed < first + 4; ++seed)
      episode{seed, system, counts, false}.run();
    return counts.history;
  };
  const auto once = history(1);
  EXPECT_EQ(history(1), once);
  EXPECT_NE(history(2), once);
}

} // namespace
} // namespace tutti::test
