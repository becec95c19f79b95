// Jobs on "hosts" that are all this one. tests/launchers/ has those that go through a real sshd.

#include "launching.hpp"
#include "runtime/topology/topology.hpp"

#include <gmock/gmock.h>

#include <csignal>
#include <fstream>
#include <random>

using namespace tutti::test;
using namespace testing;

namespace {

/// A stand-in for ssh, which passes on nothing of our directory, variables or session. It puts its
/// PID in SHELL_PID and the host in ON, and has a login script that prints.
std::string shell_that_first(const std::string& does = ":") {
  return "f() { " + does +
         "; printf 'Welcome\\nno newline'; cd /; "
         "env -i PATH=\"$PATH\" ON=$1 SHELL_PID=$$ setsid $2; exit; }; f";
}

/// `script` as rank 0 on host a, and as ranks 1 and 2 on host b.
std::vector<std::string> on_two_hosts(const std::string& script,
                                      std::vector<std::string> options = {},
                                      const std::string& shell = shell_that_first()) {
  options.insert(options.end(), {"--hosts", "a,b:2", "--rsh", shell});
  return ranks(3, script, std::move(options));
}

/// A rank with a child that leaves its session, and prints "ready HOST SHELL AGENT".
const std::string rank_with_daemon =
    "setsid sh -c 'trap \"\" INT TERM HUP; echo ready $ON $SHELL_PID $0; "
    "exec sleep 100' $PPID & wait";

struct pids_on_host {
  pid_t shell = 0;
  pid_t agent = 0;
};

/// Waits until three ranks are ready, and returns what those on host b said.
pids_on_host await_three_ready(child_process& job) {
  pids_on_host found;
  for (int count = 0; count < 3; ++count)
    if (const auto line = job.wait_for_line("ready").value(); line.starts_with("ready b "))
      std::istringstream{line.substr(8)} >> found.shell >> found.agent;
  return found;
}

} // namespace

TEST(hosts, get_arguments_variables_and_the_directory_exactly) {
  std::string awkward = "'$(false)' `false` \\";
  for (int byte = 1; byte < 256; ++byte)
    awkward += static_cast<char>(byte);
  const scratch_folder folder;
  const auto place = folder.path + "/it's \"$here\"";
  std::filesystem::create_directory(place);
  std::filesystem::copy_file(tutti_command, place + "/tutti");
  const auto job = run(inside("cd \"$PLACE\"; exec \"$@\"",
                              {place + "/tutti", "run", "--hosts", "a", "--rsh", shell_that_first(),
                               "sh", "-c", R"sh(printf '<%s>' "$@" "$V" "${SSH_TTY-}" "$(pwd)")sh",
                               "sh", awkward, "", "-n", "*"}),
                       {.environment = {{"PLACE", place}, {"V", awkward}, {"SSH_TTY", "ours"}}});
  EXPECT_EQ(job.out, "<" + awkward + "><><-n><*><" + awkward + "><><" + place + ">");
  EXPECT_EQ(job.err, "");
  EXPECT_EQ(job.status, 0);
}

TEST(hosts, run_their_ranks_and_keep_the_streams_apart) {
  const auto job = run(on_two_hosts("echo $TUTTI_SIZE $ON; printf $ON >&2", {"--label"}));
  EXPECT_THAT(lines_of(job.out), UnorderedElementsAre("[0] 3 a", "[1] 3 b", "[2] 3 b"));
  EXPECT_THAT(lines_of(job.err), UnorderedElementsAre("[0] a", "[1] b", "[2] b"));
}

TEST(hosts, that_are_this_one_need_no_ssh) {
  EXPECT_EQ(run({tutti_command, "run", "--hosts", "localhost:2", "echo", "a"}).out, "a\na\n");
}

TEST(hosts, share_a_secret_and_exchange_records_of_any_size) {
  const auto job = run(on_two_hosts(TUTTI_EXCHANGING_RANK " 20 2 65536 60000"));
  const auto secrets = lines_of(job.out);
  ASSERT_THAT(secrets, SizeIs(3)) << job.err;
  EXPECT_THAT(secrets, Each(AllOf(SizeIs(64), secrets.front())));
}

TEST(hosts, name_the_ranks_that_are_late) {
  const auto job =
      run(on_two_hosts("[ $ON = b ] && exec sleep 100; exec " TUTTI_EXCHANGING_RANK " 1 1 1 50"));
  EXPECT_THAT(job.out, HasSubstr("ranks 1-2 did not arrive within start_timeout"));
}

TEST(hosts, pass_input_to_rank_0_and_back_byte_for_byte) {
  std::string input(3 << 20, '\0');
  std::ranges::generate(input, [dice = std::mt19937{1}]() mutable { return char(dice()); });
  const auto job = run(on_two_hosts("cat"), {.input = input});
  EXPECT_TRUE(job.out == input) << job.out.size() << job.err;
}

TEST(hosts, deliver_every_line_whole_of_ranks_that_exit_at_once) {
  const auto job =
      run(inside("\"$@\" | cut -c 1,1000- | sort | uniq -c | tr -s ' '",
                 {tutti_command, "run", "--hosts", "a:4,b:4", "--rsh", shell_that_first(), "sh",
                  "-c", "yes $TUTTI_RANK$(printf %0999d $TUTTI_RANK) | head -n 10000"}));
  std::string expected;
  for (const char rank : std::string{"01234567"})
    expected += std::string{" 10000 "} + rank + rank + '\n';
  EXPECT_EQ(job.out, expected) << job.err;
}

TEST(hosts, end_as_a_pipeline_does_when_the_reader_leaves) {
  const auto job = run(inside("\"$@\" | head -n 1", on_two_hosts("exec yes")));
  EXPECT_EQ(job.status, 128 + SIGPIPE) << job.err;
}

TEST(hosts, take_a_signal_while_nobody_reads_their_output) {
  inherited_pipe unread;
  child_process job{inside(unread.as_stdout(), on_two_hosts("exec yes"))};
  ASSERT_TRUE(unread.becomes_full());
  job.send_signal(SIGTERM);
  EXPECT_EQ(job.wait().status, 128 + SIGTERM);
  EXPECT_TRUE(unread.holders_are_gone(default_timeout));
}

TEST(hosts, report_the_first_failure_and_end_the_others) {
  inherited_pipe descendants;
  const auto job =
      run(on_two_hosts("[ $TUTTI_RANK = 1 ] && { printf why >&2; exit 3; }; sleep 100"));
  EXPECT_EQ(job.status, 3);
  EXPECT_EQ(job.err, "why\ntutti: rank 1 exited with status 3 on host b\n");
  EXPECT_TRUE(descendants.holders_are_gone());

  const auto missing = run(
      {tutti_command, "run", "--hosts", "localhost", "--on-failure", "restart", "no-such-program"});
  EXPECT_EQ(missing.status, 127);
  EXPECT_THAT(lines_of(missing.err), ElementsAre(HasSubstr("host localhost: rank 0 could not")));
}

TEST(hosts, pass_signals_on) {
  for (const int number : {SIGINT, SIGUSR1}) {
    child_process job{on_two_hosts("trap 'echo got it; kill -KILL $!; exit 0' " +
                                   std::to_string(number) + "; sleep 100 & echo ready; wait")};
    await_three_ready(job);
    job.send_signal(number);
    const auto end = job.wait();
    EXPECT_EQ(end.status, 0) << end.err;
    EXPECT_THAT(lines_of(end.out), Contains("got it").Times(3));
  }
}

TEST(hosts, keep_no_orphan_whichever_process_is_killed) {
  for (const std::string victim : {"launcher", "shell", "agent"}) {
    inherited_pipe descendants;
    child_process job{
        on_two_hosts("[ $ON = a ] && { echo ready; exec sleep 100; }; " + rank_with_daemon)};
    const auto [shell, agent] = await_three_ready(job);
    ASSERT_GT(std::min(shell, agent), 1);
    ::kill(victim == "launcher" ? job.pid() : victim == "shell" ? shell : agent, SIGKILL);
    const auto end = job.wait();
    EXPECT_EQ(end.status, victim == "launcher" ? 128 + SIGKILL : 1) << victim;
    EXPECT_EQ(end.err.find("rank 1 was lost with host b") == end.err.npos, victim == "launcher");
    EXPECT_TRUE(descendants.holders_are_gone(default_timeout)) << victim;
  }
}

TEST(hosts, that_fall_silent_are_lost_and_the_others_may_go_on) {
  const scratch_folder folder;
  const auto go = folder.path + "/go";
  inherited_pipe descendants;
  child_process job{inside(
      "mkfifo " + go + "; exec \"$@\" 2>&1",
      on_two_hosts("[ $ON = a ] && { echo ready; exec cat " + go + "; }; " + rank_with_daemon,
                   {"--host-timeout", "2", "--on-failure", "continue"}))};
  const pid_t agent = await_three_ready(job).agent;
  ASSERT_GT(agent, 1);
  ::kill(agent, SIGSTOP);
  const auto news = job.wait_for_line("rank 2 was lost with host b: no answer for 2 s");
  ::kill(agent, SIGCONT);
  ASSERT_TRUE(news);
  std::ofstream{go} << "finished\n";
  const auto end = job.wait();
  EXPECT_EQ(end.status, 1);
  EXPECT_THAT(lines_of(end.out), Contains("finished"));
  EXPECT_TRUE(descendants.holders_are_gone(default_timeout));
}

TEST(hosts, restart_a_rank_also_after_they_were_lost) {
  const scratch_folder folder;
  const auto job = run(
      inside("cd " + folder.path + "; exec \"$@\"", on_two_hosts(R"([ $TUTTI_RANK = 1 ] || exit 0
                                      mkdir once 2>/dev/null && exit 3
                                      mkdir twice 2>/dev/null && { kill -KILL $PPID; sleep 100; }
                                      echo third)",
                                                                 {"--on-failure", "restart"})));
  EXPECT_EQ(job.status, 0) << job.err;
  EXPECT_EQ(job.out, "third\n");
  EXPECT_THAT(job.err, ContainsRegex("rank 1 was lost with host b.*restart 2 of 3"));
}

TEST(hosts, start_no_rank_unless_all_can_be_reached) {
  const std::pair<const char*, const char*> cases[] = {
      {"echo no route >&2; exit 255", "b: no route\n.*host b: the remote shell exited .* 255"},
      {"echo tutti-agent speaks version 0; exec sleep 100", "host b: its tutti speaks version 0"},
      {"echo tutti-agent speaks version 2; exec yes", "host b: the agent's words are garbled"}};
  for (const auto& [script, complaint] : cases) {
    const auto job =
        run(on_two_hosts("echo started", {"--on-failure", "continue"},
                         shell_that_first(std::string{"[ $1 = b ] && { "} + script + "; }")));
    EXPECT_EQ(job.status, 1);
    EXPECT_EQ(job.out, "");
    EXPECT_THAT(job.err, ContainsRegex(complaint));
  }
}

TEST(hosts, that_do_not_answer_do_not_hold_up_a_signal) {
  inherited_pipe descendants;
  child_process job{
      inside("exec \"$@\" 2>&1",
             on_two_hosts("true", {}, shell_that_first("echo calling >&2; sleep 100")))};
  ASSERT_TRUE(job.wait_for_line("calling"));
  job.send_signal(SIGINT);
  EXPECT_EQ(job.wait().status, 128 + SIGINT);
  EXPECT_TRUE(descendants.holders_are_gone(default_timeout));
}

TEST(hosts, name_a_working_directory_that_they_lack) {
  const scratch_folder folder;
  if (run({"unshare", "-rm", "true"}).status != 0)
    GTEST_SKIP() << "user namespaces are not allowed here";
  const auto shell = "unshare -rm sh -c 'cd /; mount -t tmpfs none " + folder.path + " && exec sh'";
  const auto job = run(inside("cd " + folder.path + "; mkdir x; cd x; exec \"$@\"",
                              on_two_hosts("echo started", {}, shell)));
  EXPECT_EQ(job.out, "");
  EXPECT_EQ(job.status, 1);
  EXPECT_THAT(job.err, HasSubstr(": cannot enter the working directory"));
}

TEST(hosts, bind_their_own_ranks_in_turn) {
  const auto cores = tutti::detail::binding_places(tutti::detail::binding::core).value();
  const std::string script = "taskset -cp $$ | sed 's/.*: //; s/[-,].*//'";
  const auto on_core = [&](int rank, std::size_t turn) {
    return "[" + std::to_string(rank) + "] " + std::to_string(cores[turn % cores.size()].front());
  };
  EXPECT_THAT(lines_of(run(on_two_hosts(script, {"--bind", "core", "--label"})).out),
              UnorderedElementsAre(on_core(0, 0), on_core(1, 0), on_core(2, 1)));
  EXPECT_THAT(lines_of(run(ranks(3, script, {"--bind", "core", "--label"})).out),
              UnorderedElementsAre(on_core(0, 0), on_core(1, 1), on_core(2, 2)));
  EXPECT_EQ(run(ranks(2, "true", {"--bind", "numa"})).status, 0);
}

TEST(hosts, add_their_ranks_lines_to_one_trace) {
  const scratch_folder folder;
  const auto file = folder.path + "/trace";
  const std::string script = "echo $TUTTI_RANK, >/dev/fd/$TUTTI_TRACE_FD";
  for (const auto& command :
       {on_two_hosts(script, {"--trace", file}), ranks(3, script, {"--trace", file})})
    EXPECT_THAT(lines_of(run(inside("\"$@\" && cat " + file, command)).out),
                UnorderedElementsAre("[", "0,", "1,", "2,", StartsWith("{"), "]"));
  EXPECT_THAT(run(ranks(1, "true", {"--trace", "/no/such"})).err, HasSubstr("trace to /no/such"));
}
