// Starts and joins while members are frozen.

#include "joining/loopback_job.hpp"

#include <csignal>

#include <sys/wait.h>

namespace tutti::test {
namespace {

/// Another process in the role `stay`.
struct staying_member : child_process {
  staying_member(const loopback_job& place, int rank, choices more = {})
      : child_process({TUTTI_MEMBER, "stay"}, place.variables(rank, std::move(more))) {}

  /// Its `node::address()`, once it has joined.
  std::string address() {
    const auto line = wait_for_line("is at").value_or("");
    return line.substr(line.rfind(' ') + 1);
  }

  void freeze() const {
    send_signal(SIGSTOP);
    siginfo_t change{};
    ASSERT_EQ(::waitid(P_PID, pid(), &change, WSTOPPED | WNOWAIT), 0);
  }
};

/// A job of size 1 whose rank 0 was killed, and started again while the other member was frozen.
struct a_second_job : testing::Test {
  void SetUp() override {
    ASSERT_THAT(initial_rank->address(), HasSubstr(":"));
    sleeper.emplace(place, -1);
    ASSERT_THAT(sleeper->address(), HasSubstr(":"));
    sleeper->freeze();
    initial_rank.emplace(place, 0);
    ASSERT_TRUE(initial_rank->wait_for_line("rank 0.0 is at"));
  }

  loopback_job place{1};
  std::optional<staying_member> initial_rank{std::in_place, place, 0};
  std::optional<staying_member> sleeper;
};

TEST_F(a_second_job, gives_way_while_its_initial_rank_is_alone_who_then_joins_the_first) {
  sleeper->send_signal(SIGCONT);
  ASSERT_TRUE(initial_rank->wait_for_line("the earlier one at its address still runs"));
  initial_rank.reset();
  EXPECT_THAT(place.start(0).value().members(),
              testing::UnorderedElementsAre(process{0, 1}, process{1, 0}));
}

TEST_F(a_second_job, that_others_have_joined_expels_the_first) {
  const auto joiner = place.start(-1).value();
  sleeper->send_signal(SIGCONT);
  ASSERT_TRUE(sleeper->wait_for_line("rank 0 has started again and founded a new job"));
  const auto again = place.start(-1).value();
  EXPECT_EQ(again.members().size(), 3U);
  EXPECT_TRUE(talks_to(again, joiner));
}

TEST(a_second_job_of_a_launcher, expels_those_that_had_joined_the_first) {
  const loopback_job place{1};
  const std::vector<std::string> command{tutti_command, "run", "-n", "1", TUTTI_MEMBER, "stay"};
  const child_options fixed_port{
      .environment = {{"TUTTI_SECRET", the_secret}, {"TUTTI_PORTS", place.port()}}};
  child_process first{command, fixed_port};
  staying_member outsider{place, -1};
  ASSERT_THAT(outsider.address(), HasSubstr(":"));
  first.send_signal(SIGTERM);
  first.wait();
  const child_process second{command, fixed_port};
  EXPECT_TRUE(outsider.wait_for_line("rank 0 has started again and founded a new job"));
}

// Nothing here may wait for the frozen member to be removed, which takes over 20 s.
const choices patient{{"liveness_timeout", "16s"}};

TEST(a_frozen_member, does_not_keep_rank_0_from_being_called_back) {
  const loopback_job place{5, patient};
  staying_member frozen{place, 1};
  std::optional<staying_member> initial_rank{std::in_place, place, 0};
  auto second = place.start_aside(2);
  auto third = place.start_aside(3);
  const auto last = place.start(4).value();
  const std::array others{second.get().value(), third.get().value()};
  ASSERT_THAT(frozen.address(), HasSubstr(":"));
  frozen.freeze();
  initial_rank.reset();
  const auto zero = place.start(0).value();
  EXPECT_EQ(zero.incarnation(), 1U);
  EXPECT_THAT(zero.members(), testing::Contains(process{1, 0}));
  EXPECT_TRUE(talks_to(zero, last));
}

TEST(a_frozen_member, that_comes_first_among_the_addresses_holds_up_no_join) {
  const loopback_job place{3, patient};
  staying_member frozen{place, 0};
  auto pending = place.start_aside(1);
  const auto last = place.start(2).value();
  const auto second = pending.get().value();
  const auto first_address = frozen.address();
  frozen.freeze();
  const auto joiner = place.start(-1, {{"address", first_address + "," + last.address()}}).value();
  EXPECT_THAT(joiner.members(), testing::Contains(process{0, 0}));
  EXPECT_TRUE(talks_to(joiner, second));
}

} // namespace
} // namespace tutti::test
