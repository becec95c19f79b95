// The real actors over `sim`, under random traffic and faults. SIMULATION_SEEDS=FIRST:COUNT chooses
// the seeds, and a count of 1 tells that seed's story.

#include "actors/caf/own_system.hpp"
#include "simulation/random_job.hpp"

#include <gtest/gtest-spi.h>

namespace tutti::test {
namespace {

constexpr std::uint64_t default_seeds = 80;

/// Runs the seeds, and expects the default number of them to lead to each of the `events`.
void run_seeds(random_job::options chosen, std::initializer_list<const char*> events) {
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
    chosen.narrate = count == 1;
    random_job{seed, system, counts, chosen}.run();
    if (outcome->total_part_count() > failures) {
      ++counts.events["failed seeds"];
      ADD_FAILURE() << "replay it with SIMULATION_SEEDS=" << seed << ":1";
    }
  }
  for (const auto& [event, times] : counts.events)
    std::cout << event << ": " << times << '\n';
  for (const char* event : events)
    EXPECT_TRUE(count < default_seeds || counts.events[event] > 0) << "no seed led to " << event;
}

/// Whether the checks have said all those `words` within 200 seeds.
bool are_all_caught(const random_job::options& chosen, std::initializer_list<const char*> words) {
  const auto system = detail::make_actor_system();
  job_counts counts;
  testing::TestPartResultArray breaches;
  const auto caught = [&](const char* text) {
    for (int i = 0; i < breaches.size(); ++i)
      if (std::string_view{breaches.GetTestPartResult(i).message()}.find(text) != std::string::npos)
        return true;
    return false;
  };
  const testing::ScopedFakeTestPartResultReporter diverted{&breaches};
  for (std::uint64_t seed = 1; seed <= 200 && !std::ranges::all_of(words, caught); ++seed)
    random_job{seed, system, counts, chosen}.run();
  return std::ranges::all_of(words, caught);
}

TEST(random_jobs, end_each_operation_once_lose_nothing_agree_and_keep_their_budgets) {
  run_seeds({}, {"crashes",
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
                 "full pools"});
}

TEST(random_jobs, are_found_out_if_the_verdict_of_one_process_holds_for_all) {
  EXPECT_TRUE(are_all_caught({.one_verdict_for_all = true, .only_bad_links = true},
                             {"two sides hold leases", "has sound links to a majority"}));
}

TEST(random_services, have_one_owner_for_each_key_and_a_linearisable_history) {
  run_seeds({.entities = true}, {"kills", "restarts", "joins", "leaves", "partitions", "freezes",
                                 "expulsions", "activations", "answers"});
}

TEST(random_services, pass_the_seed_in_which_a_late_message_finds_its_shard_granted_again) {
  job_counts counts;
  random_job{58319, detail::make_actor_system(), counts, {.entities = true}}.run();
  EXPECT_GT(counts.events["answers"], 0U);
}

TEST(random_services, are_found_out_if_a_new_owner_does_not_wait_out_the_old_lease) {
  EXPECT_TRUE(
      are_all_caught({.one_verdict_for_all = true, .only_bad_links = true, .entities = true},
                     {"two active owners"}));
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
