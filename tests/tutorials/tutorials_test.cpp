// Runs the tutorials' programs as their pages say.

#include "support/child_process.hpp"

#include <gmock/gmock.h>

#include <csignal>

using namespace tutti::test;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

namespace {

const std::string bin = TUTTI_BIN_DIR;

TEST(distributed_actors, every_rank_adds_to_one_counter) {
  const auto job = run({tutti_command, "run", "-n", "3", bin + "/tutorial-actors"});
  EXPECT_EQ(job.status, 0) << job.err;
  EXPECT_THAT(lines_of(job.out), UnorderedElementsAre("the counter is at 1", "the counter is at 2",
                                                      "the counter is at 3"));
}

TEST(node_in_a_server, every_server_gets_the_input_and_stops_on_sigterm) {
  child_process job{{tutti_command, "run", "-n", "2", "--label", bin + "/tutorial-server"},
                    {.environment = {}, .input = "hello\n"}};
  for (int line = 0; line < 4; ++line)
    ASSERT_TRUE(job.wait_for_line());
  job.send_signal(SIGTERM);
  const auto ended = job.wait();
  EXPECT_EQ(ended.status, 0) << ended.err;
  EXPECT_THAT(lines_of(ended.out),
              UnorderedElementsAre("[0] ready", "[1] ready", "[0] got hello", "[1] got hello"));
}

TEST(multi_node_test, the_simulated_tests_pass_with_many_seeds) {
  const auto tests = run({bin + "/tutorial-test", "--gtest_shuffle", "--gtest_random_seed=1",
                          "--gtest_repeat=10", "--gtest_brief=1"});
  EXPECT_EQ(tests.status, 0) << tests.out << tests.err;
  EXPECT_THAT(tests.out, HasSubstr("[  PASSED  ] 2 tests."));
}

TEST(multi_node_test, the_scenario_passes) {
  constexpr int cannot_make_hosts = 3;
  const auto script =
      run({tutti_command, "script", TUTTI_SOURCE_DIR "/apps/tutorials/restart.toml"});
  if (script.status == cannot_make_hosts)
    GTEST_SKIP() << script.out << script.err;
  EXPECT_EQ(script.status, 0) << script.out << script.err;
  EXPECT_THAT(script.out, HasSubstr("PASS"));
}

} // namespace
