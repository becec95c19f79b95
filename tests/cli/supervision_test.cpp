#include "launching.hpp"

#include <gmock/gmock.h>

#include <csignal>
#include <cstdlib>
#include <set>

using namespace tutti::test;
using namespace testing;

namespace {

/// A rank with a child, and with one that has left its session and ignores what it can.
const std::string rank_with_children =
    "sleep 100 & "
    "setsid sh -c 'trap \"\" INT TERM HUP; echo ready $0; exec sleep 100' "
    "$PPID & wait";

/// Returns the rest of the last of `count` lines that say "ready".
std::string await_ready(child_process& job, int count) {
  std::optional<std::string> line;
  for (int i = 0; i < count; ++i)
    line = job.wait_for_line("ready");
  return line.value().substr(5);
}

class terminal {
public:
  terminal() : master_(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)) { ::unlockpt(master_.get()); }

  explicit operator bool() const { return bool{master_}; }

  /// `command` in the foreground of this terminal, which is its standard input.
  std::vector<std::string> hosting(std::vector<std::string> command) const {
    return inside(std::string{"exec setsid --ctty \"$@\" <>"} + ::ptsname(master_.get()),
                  std::move(command));
  }

  void type(std::string_view keys) const {
    ASSERT_EQ(::write(master_.get(), keys.data(), keys.size()), std::ssize(keys));
  }

private:
  tutti::detail::unique_fd master_;
};

} // namespace

TEST(run, starts_hundreds_of_ranks_under_a_low_descriptor_limit_which_they_keep) {
  const auto job = run(inside("ulimit -Sn 64; exec \"$@\"",
                              ranks(300, "echo $TUTTI_RANK $TUTTI_SIZE $(ulimit -n)")));
  EXPECT_EQ(job.status, 0) << job.err;
  std::multiset<std::string> expected;
  for (int rank = 0; rank < 300; ++rank)
    expected.insert(std::to_string(rank) + " 300 64");
  const auto lines = lines_of(job.out);
  EXPECT_EQ(std::multiset(lines.begin(), lines.end()), expected);
}

TEST(run, starts_no_rank_if_the_hard_descriptor_limit_is_too_low) {
  const auto job = run(inside("ulimit -n 64; exec \"$@\"", ranks(300, "echo started")));
  EXPECT_EQ(job.status, 1);
  EXPECT_EQ(job.out, "");
  EXPECT_THAT(job.err, HasSubstr("(ulimit -Hn) is 64"));
}

TEST(run, leaves_nothing_on_disk) {
  const scratch_folder folder;
  const auto job = run(inside("cd $TMPDIR; exec \"$@\"", ranks(2, "ls -A")),
                       {.environment = {{"TMPDIR", folder.path}, {"HOME", folder.path}}});
  EXPECT_EQ(job.status, 0);
  EXPECT_EQ(job.out, "");
  EXPECT_TRUE(std::filesystem::is_empty(folder.path));
}

TEST(failure, names_the_first_rank_and_ends_the_others) {
  inherited_pipe descendants;
  const auto job = run(ranks(3, "[ $TUTTI_RANK = 1 ] && { printf why >&2; exit 3; }; sleep 100"));
  EXPECT_EQ(job.status, 3);
  EXPECT_EQ(job.err, "why\ntutti: rank 1 exited with status 3\n");
  EXPECT_TRUE(descendants.holders_are_gone());
}

TEST(failure, by_a_signal_gives_128_more) {
  const auto job = run(ranks(3, "[ $TUTTI_RANK = 2 ] && kill -KILL $$; exec sleep 100"));
  EXPECT_EQ(job.status, 128 + SIGKILL);
  EXPECT_THAT(job.err, HasSubstr("rank 2 was killed by signal 9"));
}

TEST(failure, of_a_killed_rank_outweighs_that_of_one_who_noticed_and_was_quicker) {
  // Rank 1 dies once rank 0's exit has closed the pipe between them. The supervisor is stopped
  // until then, so that a busy machine cannot make it lose patience.
  const scratch_folder folder;
  const std::string script = R"(
      [ $TUTTI_RANK = 0 ] && { exec 3>link; kill -STOP $PPID; exit 1; }
      read x <link
      { until grep -q zombie /proc/$$/status; do sleep 0.01; done; kill -CONT $PPID; } &
      kill -KILL $$)";
  const auto job =
      run(inside("cd " + folder.path + "; mkfifo link; exec \"$@\"", ranks(2, script)));
  EXPECT_EQ(job.status, 128 + SIGKILL);
  EXPECT_THAT(job.err, HasSubstr("rank 1 was killed"));
}

TEST(failure, sends_term_and_then_kill) {
  inherited_pipe descendants;
  child_process job{ranks(2, "trap 'echo got TERM' TERM; "
                             "[ $TUTTI_RANK = 0 ] && trap 'exit 4' USR1 || trap '' USR1; "
                             "sleep 100 & echo ready; wait; sleep 100")};
  await_ready(job, 2);
  job.send_signal(SIGUSR1);
  const auto end = job.wait();
  EXPECT_EQ(end.status, 4);
  EXPECT_THAT(end.out, HasSubstr("got TERM"));
  EXPECT_TRUE(descendants.holders_are_gone());
}

TEST(failure, to_start_has_a_shells_status) {
  const auto missing = run({tutti_command, "run", "-n", "2", "no-such-program"});
  EXPECT_EQ(missing.status, 127);
  EXPECT_EQ(missing.err,
            "tutti: rank 0 could not start 'no-such-program': No such file or directory\n");
  EXPECT_EQ(run({tutti_command, "run", "-n", "2", "/dev/null"}).status, 126);
}

TEST(on_failure, continue_lets_the_others_finish_and_still_fails) {
  // Rank 0 works for longer than an aborted job would live.
  child_process job{
      inside("exec \"$@\" 2>&1", ranks(2, R"([ $TUTTI_RANK = 1 ] && { printf why; exit 3; }
                                       sleep 0.6; echo finished)",
                                       {"--on-failure", "continue"}))};
  const auto end = job.wait();
  EXPECT_EQ(end.status, 3);
  EXPECT_THAT(lines_of(end.out),
              AllOf(IsSupersetOf({"why", "finished"}), Contains(HasSubstr("rank 1 exited"))));
  EXPECT_THAT(end.out, EndsWith("tutti: rank 1 exited with status 3\n"));
}

TEST(on_failure, restart_succeeds_if_the_last_process_of_each_rank_does) {
  const scratch_folder folder;
  inherited_pipe descendants;
  const std::string script = R"(echo $TUTTI_RANK; [ $TUTTI_RANK = 0 ] && exit
      mkdir once 2>/dev/null && { sleep 100 & kill -KILL $$; }
      mkdir twice 2>/dev/null && { printf why >&2; exit 3; }; true)";
  const auto job = run(
      inside("cd " + folder.path + "; exec \"$@\"", ranks(2, script, {"--on-failure=restart"})));
  EXPECT_EQ(job.status, 0);
  EXPECT_THAT(lines_of(job.out), UnorderedElementsAre("0", "1", "1", "1"));
  EXPECT_THAT(lines_of(job.err),
              UnorderedElementsAre("tutti: rank 1 was killed by signal 9 (Killed); restart 1 of 3",
                                   "why", "tutti: rank 1 exited with status 3; restart 2 of 3"));
  EXPECT_TRUE(descendants.holders_are_gone());
}

TEST(on_failure, restart_ends_the_job_once_a_rank_has_used_up_its_restarts) {
  inherited_pipe descendants;
  const auto job = run(ranks(2, "[ $TUTTI_RANK = 1 ] && { echo try; exit 3; }; sleep 100",
                             {"--on-failure", "restart", "--max-restarts", "50"}));
  EXPECT_EQ(job.status, 3);
  EXPECT_THAT(lines_of(job.out), SizeIs(51));
  EXPECT_THAT(job.err,
              EndsWith("rank 1 exited with status 3, and has used up its restarts (50)\n"));
  EXPECT_TRUE(descendants.holders_are_gone());
}

TEST(on_failure, restart_does_not_undo_a_signal_that_ends_the_job) {
  child_process job{ranks(2, "echo ready; exec sleep 100", {"--on-failure", "restart"})};
  await_ready(job, 2);
  job.send_signal(SIGTERM);
  const auto end = job.wait();
  EXPECT_EQ(end.status, 128 + SIGTERM);
  EXPECT_EQ(end.out, "ready\nready\n");
}

TEST(on_failure, takes_only_options_that_fit) {
  EXPECT_EQ(run(ranks(1, "true", {"--on-failure", "ignore"})).status, 2);
  EXPECT_EQ(run(ranks(1, "true", {"--max-restarts", "2"})).status, 2);
}

TEST(orphans, do_not_outlive_a_job_that_succeeds) {
  inherited_pipe descendants;
  EXPECT_EQ(run(ranks(2, "sleep 100 & setsid sleep 100 &")).status, 0);
  EXPECT_TRUE(descendants.holders_are_gone());
}

TEST(orphans, do_not_outlive_a_launcher_that_is_told_to_end) {
  inherited_pipe descendants;
  child_process job{ranks(2, rank_with_children)};
  await_ready(job, 2);
  job.send_signal(SIGINT);
  EXPECT_EQ(job.wait().status, 128 + SIGINT);
  EXPECT_TRUE(descendants.holders_are_gone());
}

TEST(orphans, in_a_group_of_their_own_are_warned_before_they_are_killed) {
  child_process job{ranks(
      1, "setsid sh -c 'sleep 100 & trap \"echo warned; exit\" TERM; echo ready; wait' & wait")};
  await_ready(job, 1);
  job.send_signal(SIGTERM);
  EXPECT_EQ(job.wait().out, "ready\nwarned\n");
}

TEST(orphans, do_not_outlive_a_kill_of_the_launcher_its_group_or_its_supervisor) {
  for (const std::string victim : {"launcher", "group", "supervisor"}) {
    inherited_pipe descendants;
    child_process job{inside("exec setsid \"$@\"", ranks(2, rank_with_children))};
    const pid_t supervisor = std::stoi(await_ready(job, 2));
    ::kill(victim == "launcher" ? job.pid() : victim == "group" ? -job.pid() : supervisor, SIGKILL);
    EXPECT_EQ(job.wait().status, 128 + SIGKILL) << victim;
    EXPECT_TRUE(descendants.holders_are_gone(default_timeout)) << victim;
  }
}

TEST(signals, reach_every_rank) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2}) {
    child_process job{ranks(2, "trap 'echo got it; kill -KILL $!; exit 0' " +
                                   std::to_string(number) + "; sleep 100 & echo ready; wait")};
    await_ready(job, 2);
    job.send_signal(number);
    const auto end = job.wait();
    EXPECT_EQ(end.status, 0) << number;
    EXPECT_THAT(lines_of(end.out), Contains("got it").Times(2)) << number;
  }
}

TEST(signals, that_a_rank_ignores_end_it_after_the_grace_period) {
  child_process job{ranks(1, "trap '' TERM; echo ready; exec sleep 100")};
  await_ready(job, 1);
  job.send_signal(SIGTERM);
  const auto end = job.wait();
  EXPECT_EQ(end.status, 128 + SIGTERM);
  EXPECT_THAT(end.err, HasSubstr("rank 0 was killed, as it still ran"));
}

TEST(signals, do_not_include_hup_under_nohup) {
  child_process job{inside("exec nohup \"$@\"", ranks(1, "echo ready; exec sleep 100"))};
  await_ready(job, 1);
  job.send_signal(SIGHUP);
  job.send_signal(SIGTERM);
  const auto end = job.wait();
  EXPECT_THAT(end.err, HasSubstr("killed by signal 15"));
}

TEST(terminal, is_rank_0s_input_and_ctrl_c_ends_the_job) {
  const terminal keyboard;
  if (!keyboard)
    GTEST_SKIP() << "there are no pseudo-terminals here";
  child_process job{
      keyboard.hosting(ranks(2, "[ -t 0 ] && read x && echo $TUTTI_RANK read $x; exec sleep 100"))};
  keyboard.type("hello\n");
  EXPECT_EQ(job.wait_for_line(), "0 read hello");
  keyboard.type("\x03");
  EXPECT_EQ(job.wait().status, 128 + SIGINT);
}

TEST(terminal, ctrl_z_stops_the_ranks_and_fg_continues_them) {
  const terminal keyboard;
  if (!keyboard)
    GTEST_SKIP() << "there are no pseudo-terminals here";
  child_process shell{keyboard.hosting(inside(
      "exec 2>&0; set -m; \"$@\"; echo stopped; read pid; "
      "until grep -q stopped /proc/$pid/status; do sleep 0.01; done; echo so is the rank; fg",
      ranks(1, "trap 'kill $!; exit 7' CONT; sleep 100 & echo ready $$; wait")))};
  const auto pid = await_ready(shell, 1);
  keyboard.type("\x1a");
  ASSERT_TRUE(shell.wait_for_line("stopped"));
  keyboard.type(pid + '\n');
  ASSERT_TRUE(shell.wait_for_line("so is the rank"));
  EXPECT_EQ(shell.wait().status, 7);
}
