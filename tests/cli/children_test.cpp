// Which of the processes that inherit a rank's variables is that rank.

#include "launching.hpp"

#include <gmock/gmock.h>

using namespace tutti::test;
using namespace testing;

namespace {

const std::string scripted = TUTTI_SCRIPTED_RANK;
const std::string start_child = "shell=" + scripted + " join link";

outcome two_ranks(std::vector<std::string> words) {
  words.insert(words.begin(), {tutti_command, "run", "-n", "2"});
  return run(words, {{{"TUTTI_START_TIMEOUT", "20s"}}});
}

void expect_children_alone(const outcome& job, int children) {
  EXPECT_EQ(job.status, 0) << job.out << job.err;
  EXPECT_THAT(lines_of(job.out),
              AllOf(Contains("rank 0 of 1").Times(children), Contains(EndsWith("of 2")).Times(2)));
}

} // namespace

TEST(child_of_a_rank, runs_alone_while_and_after_its_parents_node_runs) {
  const auto job = two_ranks({scripted, "join", "link", start_child, "stop", "1:" + start_child});
  expect_children_alone(job, 3);
  EXPECT_EQ(job.err, "");
}

TEST(child_of_a_rank, runs_alone_before_its_parent_starts_a_node_and_says_so) {
  const auto job = two_ranks({scripted, start_child, "join"});
  expect_children_alone(job, 2);
  EXPECT_THAT(job.err, HasSubstr("this process runs alone"));
}

TEST(child_of_a_rank, runs_alone_if_it_is_a_fork) {
  expect_children_alone(two_ranks({scripted, "join", "fork"}), 2);
}

TEST(child_of_a_rank, runs_alone_with_an_older_environment_and_without_the_socket) {
  expect_children_alone(
      two_ranks({scripted, "join",
                 "shell=env -u _TUTTI_RANK_HOLDER bash -c 'exec {TUTTI_LAUNCHER_FD}>&-; " +
                     scripted + " join'"}),
      2);
}

TEST(child_of_a_rank, runs_alone_if_a_script_says_so) {
  expect_children_alone(two_ranks({"sh", "-c", "TUTTI_LAUNCHER=none $0 join; $0 join", scripted}),
                        2);
}

TEST(child_of_a_rank, neither_ends_nor_aborts_its_parents_job) {
  const auto job = two_ranks(
      {scripted, "join", "link", "shell=" + scripted + " join link abort=3; [ $? = 99 ]", "meet"});
  EXPECT_EQ(job.status, 0) << job.err;
}

TEST(child_of_a_rank, may_launch_a_job_of_its_own) {
  const auto job = two_ranks(
      {scripted, "join", "0:shell=" + tutti_command + " run -n 2 " + scripted + " join fork"});
  EXPECT_THAT(lines_of(job.out),
              AllOf(Contains("rank 1 of 2").Times(2), Contains("rank 0 of 1").Times(2)));
}

TEST(child_of_a_rank, leaves_an_inherited_address_but_takes_a_rank_that_it_is_given) {
  const auto end =
      run({scripted, "join", start_child, "shell=TUTTI_RANK=any " + scripted + " join"},
          {{{"TUTTI_ADDRESS", "127.0.0.1:1"}, {"TUTTI_RANK", "1"}, {"TUTTI_SIZE", "2"}}});
  EXPECT_THAT(lines_of(end.out),
              ElementsAre("rank 1 at an address", "rank 0 of 1", "rank -1 at an address"));
}

TEST(rank, keeps_its_place_through_wrappers_and_for_node_after_node) {
  const auto job =
      two_ranks({"sh", "-c", "timeout 100 $0 join link stop join; env $0 join; true", scripted});
  EXPECT_THAT(lines_of(job.out), AllOf(SizeIs(6), Each(EndsWith("of 2"))));
}

TEST(rank, keeps_its_place_if_it_forks_before_it_starts_a_node) {
  EXPECT_THAT(lines_of(two_ranks({scripted, "fork"}).out),
              AllOf(SizeIs(2), Each(EndsWith("of 2"))));
}

TEST(rank, of_tutti_run_ignores_that_its_caller_wanted_no_launcher) {
  EXPECT_THAT(run(ranks(2, scripted + " join"), {{{"TUTTI_LAUNCHER", "none"}}}).out,
              HasSubstr("rank 1 of 2"));
}
