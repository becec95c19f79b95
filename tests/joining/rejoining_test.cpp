// Processes that come back, and new ones.

#include "cli/launching.hpp"
#include "joining/loopback_job.hpp"

#include <caf/scoped_actor.hpp>

#include <csignal>
#include <random>

#include <malloc.h>

namespace tutti::test {
namespace {

using change = membership_change::kind;
using testing::UnorderedElementsAre;

/// What the actor of the role `serve` answers, or -1.
int count_at(const node& self, const caf::actor& counter) {
  int count = -1;
  const caf::scoped_actor asker{self.system()};
  asker->request(counter, 30s, 0)
      .receive([&](int answer) { count = answer; },
               [](const caf::error& why) { EXPECT_NE(why, caf::sec::request_timeout); });
  return count;
}

TEST(rejoining, needs_no_rank_0) {
  const loopback_job place{3};
  std::optional<child_process> first;
  first.emplace(std::vector<std::string>{TUTTI_MEMBER, "serve"}, place.variables(0));
  auto pending = place.start_aside(1);
  auto last = place.start(2).value();
  const auto staying_member = pending.get().value();
  const observer news{staying_member};
  first.reset();
  ASSERT_TRUE(news.sees(change::died, {0, 0}));
  EXPECT_TRUE(talks_to(last, staying_member));

  ASSERT_OK(last.stop());
  const auto again =
      place.start(2, {{"address", place.address() + "," + staying_member.address()}}).value();
  EXPECT_EQ(again.incarnation(), 1U);
  EXPECT_TRUE(talks_to(staying_member, again));
  // The port of this address is taken, by the member.
  const auto zero = place.start(0, {{"address", again.address()}}).value();
  EXPECT_THAT(zero.members(), UnorderedElementsAre(process{0, 1}, process{1, 0}, process{2, 1}));
  EXPECT_TRUE(talks_to(zero, again));
}

TEST(rejoining, ranks_that_wait_at_a_restarted_rank_0_find_the_job_that_still_runs) {
  const loopback_job place{3};
  auto all = place.start_all();
  ASSERT_OK(all[0].stop());
  ASSERT_OK(all[1].stop());
  auto pending = place.start_aside(1);
  const auto zero = place.start(0).value();
  const auto one = pending.get().value();
  EXPECT_EQ(zero.incarnation() + one.incarnation(), 2U);
  EXPECT_TRUE(talks_to(one, all[2]));
  EXPECT_TRUE(talks_to(zero, all[2]));
}

// The variable KILLS makes it longer.
TEST(rejoining, works_after_kills_at_any_moment_of_it) {
  const char* wanted = std::getenv("KILLS");
  const loopback_job place{4, {{"liveness_timeout", "4s"}}};
  std::array<std::optional<child_process>, 3> servers;
  const auto restart = [&](int rank) {
    servers.at(rank).emplace(std::vector<std::string>{TUTTI_MEMBER, "serve"},
                             place.variables(rank));
  };
  for (const int rank : {0, 1, 2})
    restart(rank);
  const auto staying_member = place.start(3).value();
  std::mt19937 random{1};
  for (int left = wanted != nullptr ? std::atoi(wanted) : 10; left > 0; --left) {
    restart(static_cast<int>(random() % 3));
    std::this_thread::sleep_for(1ms * (random() % (left % 5 == 0 ? 500 : 60)));
  }
  for (const int rank : {0, 1, 2}) {
    const auto line = servers.at(rank)->wait_for_line().value_or("");
    ASSERT_THAT(line, HasSubstr("serves"));
    const process newest{rank,
                         static_cast<std::uint32_t>(std::stoi(line.substr(line.find('.') + 1)))};
    ASSERT_TRUE(observer{staying_member}.sees(change::joined, newest)) << line;
    EXPECT_EQ(count_at(staying_member, staying_member.lookup(rank, "counter").wait().value()), 1);
  }
}

TEST(rejoining, does_not_push_out_a_process_that_lives) {
  const loopback_job place{2};
  const auto all = place.start_all();
  const auto second = place.start(1, {{"start_timeout", "500ms"}});
  EXPECT_FAILS(second, errc::start_failed, "is still in the job");
  EXPECT_FAILS(place.start(7), errc::invalid_setting, "the job has had no rank 7");
  EXPECT_FAILS(place.start(-1, {{"slab_count", "3"}}), errc::incompatible, "slab_count=3");
  EXPECT_TRUE(talks_to(all[0], all[1]));
}

TEST(newcomers, join_through_any_member_at_once_and_their_ranks_are_used_again) {
  const loopback_job place{2};
  auto all = place.start_all();
  const observer news{all[0]};
  std::vector<std::future<result<node>>> pending;
  for (int i = 0; i < 3; ++i)
    pending.push_back(place.start_aside(-1, {{"address", all[i % 2].address()}, {"size", "1"}}));
  for (auto& each : pending)
    all.push_back(each.get().value());
  std::ranges::sort(all, {}, &node::rank);
  for (int i = 0; i < 5; ++i) {
    EXPECT_EQ(all[i].rank(), i);
    EXPECT_TRUE(talks_to(all[4], all[i]));
  }
  ASSERT_OK(all[3].stop());
  ASSERT_TRUE(news.sees(change::left, {3, 0}));
  const auto next = place.start(-1, {{"address", all[4].address()}}).value();
  EXPECT_EQ((process{next.rank(), next.incarnation()}), (process{3, 1}));
  EXPECT_EQ(next.size(), 5);
}

TEST(newcomers, join_a_job_of_one_on_a_port_that_the_system_chose) {
  const loopback_job place{1};
  const auto first = place.start(0, {{"address", "127.0.0.1:0"}}).value();
  const auto second = place.start(-1, {{"address", first.address()}}).value();
  EXPECT_EQ(second.rank(), 1);
  EXPECT_TRUE(talks_to(first, second));
  EXPECT_EQ(node::start(settings{}).value().address(), "");
}

TEST(newcomers, keep_a_job_going_until_its_only_initial_rank_is_back) {
  const loopback_job place{1};
  auto initial_rank = place.start(0).value();
  const auto newcomer = place.start(-1).value();
  ASSERT_OK(initial_rank.stop());
  initial_rank = place.start(0).value();
  EXPECT_EQ(initial_rank.incarnation(), 1U);
  EXPECT_TRUE(talks_to(initial_rank, newcomer));
}

TEST(newcomers, join_while_the_coordinator_is_quiesced) {
  const loopback_job place{2};
  const auto all = place.start_all();
  ASSERT_OK(all[0].quiesce().wait());
  const auto third = place.start(-1, {{"address", all[1].address()}}).value();
  ASSERT_OK(all[0].resume().wait());
  EXPECT_TRUE(talks_to(third, all[0]));
}

TEST(newcomers, join_a_job_of_the_launcher_that_was_given_a_secret) {
  const loopback_job place{1};
  child_process job{{tutti_command, "run", "-n", "1", TUTTI_MEMBER, "serve"},
                    {.environment = {{"TUTTI_SECRET", the_secret}, {"TUTTI_PORTS", place.port()}}}};
  const auto self = place.start(-1).value();
  EXPECT_EQ(count_at(self, self.lookup(0, "counter").wait().value()), 1);
}

// The variable JOINS makes it longer.
TEST(newcomers, that_come_and_go_leave_memory_and_descriptors_flat) {
  const char* wanted = std::getenv("JOINS");
  const int joins = wanted != nullptr ? std::atoi(wanted) : 40;
  const loopback_job place{2};
  const auto all = place.start_all();
  const caf::scoped_actor host{all[0].system()};
  const caf::scoped_actor other_host{all[1].system()};
  ASSERT_OK(all[0].publish("host", caf::actor_cast<caf::actor>(host)));
  ASSERT_OK(all[1].publish("host", caf::actor_cast<caf::actor>(other_host)));
  ASSERT_TRUE(talks_to(all[0], all[1]) && talks_to(all[1], all[0]));
  const auto descriptors = [] {
    return std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {});
  };
  const auto descriptors_before = descriptors();
  const auto come_and_go = [&](int count) {
    child_process visitor{{TUTTI_MEMBER, "visit", std::to_string(count)},
                          place.variables(-1, {{"address", all[1].address()}})};
    const auto visits = visitor.wait(30s + count * 200ms);
    EXPECT_EQ(visits.status, 0) << visits.out << visits.err;
  };
  const auto settled_heap = [&] {
    EXPECT_TRUE(eventually([&] {
      return all[0].members().size() + all[1].members().size() == 4 &&
             descriptors() <= descriptors_before;
    })) << descriptors();
    const auto usage = ::mallinfo2();
    return usage.uordblks + usage.hblkhd;
  };
  come_and_go(20);
  const auto before = settled_heap();
  come_and_go(joins);
  const auto after = settled_heap();
  EXPECT_LT(after, before + (48 << 10));
  EXPECT_LE(all[0].size(), 8);
  std::cout << joins << " joins: heap " << before << " to " << after << " bytes, descriptors "
            << descriptors_before << " to " << descriptors() << ", size " << all[0].size() << '\n';
}

TEST(the_launcher, restarts_every_rank_in_turn_into_the_same_job) {
  for (const char* transport : {"shm", "tcp"}) {
    const auto job =
        run({tutti_command, "run", "-n", "3", "--on-failure=restart", TUTTI_MEMBER, "die-in-turn"},
            {.environment = {{"TUTTI_TRANSPORTS", transport}}});
    EXPECT_EQ(job.status, 0) << job.err;
    EXPECT_THAT(lines_of(job.out),
                UnorderedElementsAre("rank 0.1 is back", "rank 1.1 is back", "rank 2.1 is back"));
  }
}

TEST(the_launcher, starts_a_new_job_when_no_rank_has_survived) {
  const scratch_folder folder;
  const auto job = run(inside(
      "cd " + folder.path + "; exec \"$@\"",
      {tutti_command, "run", "-n", "3", "--on-failure=restart", TUTTI_MEMBER, "die-together"}));
  EXPECT_EQ(job.status, 0) << job.err;
  EXPECT_THAT(lines_of(job.out),
              UnorderedElementsAre("rank 0.0 sum 3", "rank 1.0 sum 3", "rank 2.0 sum 3"));
}

} // namespace
} // namespace tutti::test
