// What `tutti run` and running nodes tell each other, on one host and through agents.

#include "launching.hpp"

#include <gmock/gmock.h>

#include <csignal>
#include <fstream>

using namespace tutti::test;
using namespace testing;

namespace {

const std::string freeze = "raise=" + std::to_string(SIGSTOP);
const std::string crash = "raise=" + std::to_string(SIGKILL);

/// Its parameter says whether the ranks are on two hosts.
struct linked : TestWithParam<bool> {
  /// `script` as three ranks. In it, `$0` is `scripted_rank`.
  static std::vector<std::string> command(const std::string& policy, const std::string& script) {
    std::vector<std::string> options{"--on-failure", policy};
    if (GetParam())
      options.insert(options.end(), {"--hosts", "a:2,b", "--rsh", "f() { exec $2; }; f"});
    auto words = ranks(3, script, options);
    words.emplace_back(TUTTI_SCRIPTED_RANK);
    return words;
  }

  static outcome run_steps(const std::string& policy, const std::string& steps) {
    return run(command(policy, "exec $0 join " + steps));
  }
};

INSTANTIATE_TEST_SUITE_P(on, linked, Bool(),
                         [](const auto& info) { return info.param ? "two_hosts" : "one_host"; });

TEST_P(linked, nodes_hear_of_a_death_even_if_its_wrapper_lives_on) {
  const auto job = run(command("continue", "$0 join link 2:" + crash + " hear=1; true"));
  EXPECT_THAT(lines_of(job.out), IsSupersetOf({"0 hears of 2", "1 hears of 2"}));
  EXPECT_EQ(job.status, 0);
}

TEST_P(linked, node_that_opens_its_link_late_hears_of_earlier_deaths) {
  const auto job =
      run_steps("continue", "2:link 2:exit=0 1:link 1:hear=1 0:serve=300 0:link 0:hear=1");
  EXPECT_THAT(job.out, HasSubstr("0 hears of 2"));
}

TEST_P(linked, nodes_hear_of_no_orderly_end_and_of_no_death_in_another_job) {
  const auto job = run(command("continue", "$0 join link 2:exit=0 hear=1; "
                                           "exec $0 say=again join link 0:serve=300"));
  EXPECT_THAT(lines_of(job.out), Contains(HasSubstr("hears of")).Times(2));
  EXPECT_EQ(job.status, 0) << job.err;
}

TEST_P(linked, exit_with_a_running_node_ends_the_job_under_abort) {
  const auto job = run_steps("abort", "link 2:exit=0 serve=100000");
  EXPECT_EQ(job.status, 1);
  EXPECT_THAT(job.err, ContainsRegex("rank 2 exited with status 0.* without stopping its node"));
}

TEST_P(linked, wrapper_may_forgive_a_crash_but_does_not_hide_an_exit) {
  EXPECT_EQ(run(command("abort", "$0 join link 2:" + crash + " hear=1; true")).status, 0);
  EXPECT_THAT(run(command("abort", "$0 join link 2:quit=0 serve=100000; true")).err,
              HasSubstr("without stopping its node"));
}

TEST_P(linked, exit_with_a_running_node_is_no_failure_under_the_other_policies) {
  for (const char* policy : {"continue", "restart"}) {
    const auto job = run_steps(policy, "link exit=0");
    EXPECT_EQ(std::tuple(job.status, job.err), std::tuple(0, "")) << policy;
  }
  EXPECT_EQ(run_steps("abort", "link stop exit=0").status, 0);
}

TEST_P(linked, frozen_rank_that_is_declared_dead_ends_the_job_under_abort) {
  inherited_pipe descendants;
  const auto job = run_steps("abort", "link 2:" + freeze + " 0:declare=2 serve=100000");
  EXPECT_EQ(job.status, 128 + SIGKILL);
  EXPECT_THAT(job.err, HasSubstr("rank 2 was declared dead by the job"));
  EXPECT_TRUE(descendants.holders_are_gone());
}

TEST_P(linked, dead_rank_is_named_and_not_the_one_that_exits_on_hearing_of_it) {
  const auto job = run_steps("abort", "link 2:" + freeze + " 0:declare=2 0:exit=5 serve=100000");
  EXPECT_EQ(job.status, 5);
  EXPECT_THAT(job.err, EndsWith("rank 2 was declared dead by the job\n"));
}

TEST_P(linked, job_does_not_wait_for_a_rank_that_froze_before_it_opened_its_link) {
  const auto job = run_steps("continue", "2:" + freeze + " link declare=2");
  EXPECT_EQ(job.status, 128 + SIGKILL);
  EXPECT_THAT(job.err, HasSubstr("rank 2 was declared dead by the job"));
}

TEST_P(linked, dead_rank_is_restarted_and_its_old_process_is_gone_from_any_group) {
  const scratch_folder folder;
  const auto job = run(command("restart", "mkdir " + folder.path +
                                              "/$TUTTI_RANK 2>/dev/null || "
                                              "exec echo back; setsid -w $0 join link 2:" +
                                              freeze + " 0:serve=300 0:declare=2 hear=1; exit"));
  EXPECT_EQ(job.status, 0) << job.err;
  EXPECT_THAT(lines_of(job.out), IsSupersetOf({"back", "0 hears of 2", "1 hears of 2"}));
}

TEST_P(linked, expelled_process_may_join_again) {
  const auto job = run_steps(
      "continue",
      "link 2:expelled 2:stop 0:serve=200 0:declare=2 2:serve=1500 2:join 2:link 2:exit=0 hear=1");
  EXPECT_EQ(job.status, 0) << job.err;
  EXPECT_THAT(job.out, HasSubstr("rank 2 rejoins"));
}

TEST_P(linked, expelled_process_that_exits_with_0_has_failed) {
  const auto job = run_steps("continue", "link 2:expelled");
  EXPECT_EQ(job.status, 1);
  EXPECT_THAT(job.err, HasSubstr("rank 2 was declared dead by the job"));
}

TEST_P(linked, side_that_needs_no_majority_is_spared) {
  const auto job = run(command("abort", "exec $0 join link 0:declare=2 2:declare=0 serve=1300"),
                       {{{"TUTTI_REQUIRE_MAJORITY", "false"}}});
  EXPECT_EQ(job.status, 0) << job.err;
}

TEST_P(linked, abort_ends_the_job_under_every_policy) {
  for (const char* policy : {"abort", "continue", "restart"}) {
    const auto job = run_steps(policy, "link 2:abort=7 serve=100000");
    EXPECT_EQ(job.status, 7) << policy;
    EXPECT_THAT(job.err, EndsWith("rank 2 aborted the job with status 7\n"));
  }
}

TEST(lost_host, is_no_proof_and_is_given_up_once_its_ranks_are_declared_dead) {
  // Rank 1 freezes its agent, and so runs on where the launcher cannot see it.
  const scratch_folder folder;
  const auto agent_file = folder.path + "/agent";
  const std::string script = "exec $0 join link meet \"1:shell=echo $PPID >" + agent_file +
                             "; kill -STOP $PPID\" 1:serve=100000 serve=500 declare=1 serve=3500";
  const auto job = run({tutti_command, "run", "--on-failure", "continue", "--hosts", "a,b", "--rsh",
                        "f() { exec $2; }; f", "sh", "-c", script, TUTTI_SCRIPTED_RANK});
  EXPECT_EQ(job.status, 1);
  EXPECT_THAT(job.err, HasSubstr("rank 1 was declared dead by the job, and was lost with host b"));
  EXPECT_THAT(job.out, Not(HasSubstr("hears of")));
  // Once it wakes, the agent finds its launcher gone, and ends.
  pid_t agent = 0;
  std::ifstream{agent_file} >> agent;
  ASSERT_GT(agent, 1);
  ::kill(agent, SIGCONT);
}

TEST(launcher, that_is_killed_whole_takes_wrapped_nodes_with_it) {
  inherited_pipe descendants;
  child_process job{ranks(2, "setsid -w " TUTTI_SCRIPTED_RANK
                             " join link meet say=ready=$PPID serve=100000; exit")};
  const auto line = job.wait_for_line("ready=").value();
  // The front is stopped, so that it cannot clean up after its supervisor.
  job.send_signal(SIGSTOP);
  ::kill(std::stoi(line.substr(6)), SIGKILL);
  job.send_signal(SIGKILL);
  EXPECT_TRUE(descendants.holders_are_gone(default_timeout));
}

TEST(launcher, links_192_ranks_within_the_usual_limit_on_descriptors) {
#ifdef TUTTI_SANITIZED
  GTEST_SKIP() << "so many sanitized processes take too much memory";
#endif
  const auto job = run(inside("ulimit -n 1024; exec \"$@\"",
                              {tutti_command, "run", "-n", "192", "--on-failure", "continue",
                               TUTTI_SCRIPTED_RANK, "join", "link", "meet", "0:exit=0", "hear=1"}));
  EXPECT_EQ(job.status, 0) << job.err;
  EXPECT_THAT(lines_of(job.out), Contains(EndsWith("hears of 0")).Times(191));
}

} // namespace
