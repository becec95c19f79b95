// The real actors over `sim`, under random traffic and faults. SIMULATION_SEEDS=FIRST:COUNT chooses
// the seeds, and a count of 1 tells that seed's story.

#include "actors/caf/own_system.hpp"
#include "simulation/random_job.hpp"

#include <gtest/gtest-spi.h>

namespace tutti::test {
namespace {

constexpr std::uint64_t default_seeds = 80;

TEST(random_jobs, end_each_operation_once_lose_nothing_agree_and_keep_their_budgets) {
  std::uint64_t first = 1;
  std::uint64_t count = default_seeds;
  if (const char* wanted = std::getenv("SIMULATION_SEEDS")) {
    std::istringstream words{wanted};
    char colon = 0;
    ASSERT_TRUE(words >> first >> colon >> count && colon == ':') << "write FIRST:COUNT";
  }
  const auto system = detail::make_actor_system();
  const auto* outcome = testing::UnitTest::GetInstance()->current_test_info()->result();
  job_counts counts;
  for (auto seed = first; seed < first + count && counts.events["failed seeds"] < 20; ++seed) {
    // Beforehand, so that a crash leaves it too.
    std::cout << "seed " << seed << std::endl;
    const int failures = outcome->total_part_count();
    random_job{seed, system, counts, {.narrate = count == 1}}.run();
    if (outcome->total_part_count() > failures) {
      ++counts.events["failed seeds"];
      ADD_FAILURE() << "replay it with SIMULATION_SEEDS=" << seed << ":1";
    }
  }
  for (const auto& [event, times] : counts.events)
    std::cout << event << ": " << times << '\n';
  for (const char* event : {"crashes",
                            "kills",
                            "deaths within a step",
                            "restarts",
                            "joins",
                            "leaves",
                            "cuts",
                            "one-way cuts",
                            "rejections",
                            "flapping links",
                            "delays",
                            "partitions",
                            "resets",
                            "shortages",
                            "freezes",
                            "quiesces",
                            "views",
                            "remote requests",
                            "majorities that had to go on",
                            "expulsions",
                            "recoveries",
                            "full pools"})
    EXPECT_TRUE(count < default_seeds || counts.events[event] > 0) << "no seed led to " << event;
}

TEST(random_jobs, are_found_out_if_the_verdict_of_one_process_holds_for_all) {
  const auto system = detail::make_actor_system();
  job_counts counts;
  testing::TestPartResultArray breaches;
  const auto caught = [&](const char* words) {
    for (int i = 0; i < breaches.size(); ++i)
      if (std::string_view{breaches.GetTestPartResult(i).message()}.find(words) !=
          std::string::npos)
        return true;
    return false;
  };
  const auto both_caught = [&] {
    return caught("two sides hold leases") && caught("has sound links to a majority");
  };
  {
    const testing::ScopedFakeTestPartResultReporter diverted{&breaches};
    for (std::uint64_t seed = 1; seed <= 200 && !both_caught(); ++seed)
      random_job{seed, system, counts, {.one_verdict_for_all = true, .only_bad_links = true}}.run();
  }
  EXPECT_TRUE(caught("two sides hold leases"));
  EXPECT_TRUE(caught("has sound links to a majority"));
}

TEST(random_jobs, pass_the_seeds_of_rare_races) {
  constexpr auto seeds = std::to_array<std::uint64_t>({
      54874,  // A member that has died had used the next view's number.
      120008, // A voter has consented to the removal of the leader.
      127641, // A peer connects just after it has refused a dial.
      129022, // A flapping link holds up answers, so that the peer seems frozen.
      131879, // A thawed rank 0 wins a tie by itself just as it is removed.
      138624, // The update with a removal does not fit into the channel.
      142194, // A node that has said goodbye to one peer is asked to vote by another.
      151203, // A shortage parts the members of one host, and ends after the removal.
      172822, // A stopping node closes its endpoint to a newcomer before it hears of the admission.
      183715, // The same, and its update would reach the others.
  });
  const auto system = detail::make_actor_system();
  job_counts counts;
  for (const auto seed : seeds)
    random_job{seed, system, counts, {}}.run();
  EXPECT_GT(counts.events["expulsions"], 0U);
}

TEST(random_jobs, replay_from_their_seeds) {
  const auto system = detail::make_actor_system();
  const auto history = [&](std::uint64_t first) {
    job_counts counts;
    for (auto seed = first; seed < first + 4; ++seed)
      random_job{seed, system, counts, {}}.run();
    return counts.history;
  };
  const auto once = history(1);
  EXPECT_EQ(history(1), once);
  EXPECT_NE(history(2), once);
}

} // namespace
} // namespace tutti::test
