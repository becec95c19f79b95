// Each step does what it says, and each expectation can fail.

#include "scenarios/scripting.hpp"

namespace tutti::test {
namespace {

using a_scenario = with_namespaces;

const std::string carry_on = "on_failure = 'continue'";

TEST_F(a_scenario, deals_ranks_out_to_hosts_with_no_way_out_and_gives_each_its_command) {
  EXPECT_TRUE(ends_with(0, run_scenario(R"toml(
[job]
ranks = 5
hosts = 3
env = { GREETING = "a b", COUNT = 3 }
command.default = ["sh", "-c", "PATH=$PATH:/sbin; ip -br -4 address; ip route; echo $TUTTI_SIZE"]
command.1-2 = ["sh", "-c", "echo $GREETING $COUNT $(hostname) $(getent hosts host2) $(ls)"]
[expect]
output.0 = ['^eth0.* 10\.77\.0\.1/24', '^5$']
output.1 = '^a b 3 host0 10\.77\.0\.3 host2 s\.toml$'
output.2 = ' 3 host1 '
output.3 = '10\.77\.0\.2/24'
output.4 = '10\.77\.0\.3/24'
no_output = ['default', 'switch']
)toml")));
}

TEST_F(a_scenario, signals_pauses_resumes_restarts_and_kills) {
  const auto job = shell_job(2,
                             R"(echo $$ >pid$TUTTI_RANK; other=pid$((1 - TUTTI_RANK))
trap 'echo the other is $(cut -d" " -f3 /proc/$(cat $other)/stat)' USR1
trap 'exit 7' TERM; echo up; while :; do sleep 5 & wait; done)",
                             carry_on);
  const std::string ask = "signal = { rank = 0, signal = 'USR1' }";
  EXPECT_TRUE(ends_with(
      0, run_scenario(
             job +
             steps({"wait = { rank = 'all', output = 'up' }", "pause = { rank = 1 }", ask,
                    "wait = { rank = 0, output = 'is T' }", "resume = { rank = 1 }", ask,
                    "wait = { output = 'is [RSD]' }", "restart = { rank = 1 }",
                    "wait = { rank = 1, output = 'up' }", "signal = { rank = 1, signal = 15 }",
                    "wait = { rank = 1, exit = 7 }", "restart = { rank = 1 }",
                    "kill = { rank = 1 }", "kill = { rank = 'all' }"}) +
             "[expect]\nexit = 'SIGKILL'")));
}

TEST_F(a_scenario, starts_further_processes_which_are_no_ranks_of_the_job) {
  const auto job = shell_job(2, "exec sleep 60", "hosts = 2");
  const std::string start =
      R"(start = { host = 1, env = { A = 'b' }, command = ['sh', '-c', 'echo $A $(hostname) [$TUTTI_RANK]; exit 3'] })";
  EXPECT_TRUE(ends_with(
      0,
      run_scenario(job +
                   steps({start, R"(wait = { rank = 2, output = '^b host1 \[\]$' })",
                          "wait = { rank = 2, exit = 3 }", "start = { command = ['sleep', '60'] }",
                          "pause = { rank = '0-1' }", "kill = { rank = 'all' }"}) +
                   "[expect]\nexit = { default = 'SIGKILL', 2 = 3 }")));
  EXPECT_TRUE(ends_with(2, run_scenario(job + steps({"kill = { rank = 2 }", start})), "rank 2"));
  EXPECT_TRUE(ends_with(1, run_scenario(job + steps({"start = { command = ['./absent'] }"})),
                        "could not start './absent'"));
}

TEST_F(a_scenario, treats_a_failure_as_the_launcher_does) {
  const std::string script = "[ $TUTTI_RANK = 0 ] && exec sleep 60; echo try; exit 3";
  EXPECT_TRUE(ends_with(
      0, run_scenario(shell_job(2, script) + "[expect]\nexit = { 0 = 'TERM', 1 = 'failure' }")));
  const auto restarting = shell_job(2, script, "on_failure = 'restart'\nmax_restarts = 1");
  const std::string again = "wait = { rank = 1, output = 'try' }";
  const std::string expect = "[expect]\nexit = [3, 'SIGTERM']";
  EXPECT_TRUE(ends_with(0, run_scenario(restarting + steps({again, again}) + expect)));
  EXPECT_TRUE(
      ends_with(1, run_scenario(restarting + steps({again, again, again}) + expect), "step 3"));
}

TEST_F(a_scenario, partitions_drops_and_heals) {
  // At each SIGUSR1 rank 0 sends 400 datagrams, which the other hosts count as having found no
  // port.
  folder.write("rank.sh", R"sh(
count() { grep -m2 Udp: /proc/net/snmp | tail -1 | cut -d' ' -f3; }
send() { for i in {1..400}; do
  echo >/dev/udp/10.77.0.2/9; echo >/dev/udp/10.77.0.3/9; done; echo sent; }
tell() { now=$(count); echo "got $((now - seen))"; seen=$now; }
seen=0; trap send USR1; trap tell USR2; echo up
while :; do sleep 60 & wait; done)sh");
  auto text = "[job]\nranks = 3\nhosts = 3\ncommand = ['bash', 'rank.sh']\n" +
              steps({"wait = { rank = 'all', output = 'up' }"});
  const std::string about_half = "(1[3-9]|2[0-6])[0-9]";
  for (const auto& [fault, first, second] : std::vector<std::array<std::string, 3>>{
           {"partition = { hosts = [0] }", "0", "0"},
           {"partition = { hosts = [[0], [2]] }", "400", "0"},
           {"drop = { share = 0.5 }", about_half, "0"},
           {"heal = {}", "400", "400"},
           {"drop = { share = '100%', hosts = 1 }", "0", "400"}})
    text +=
        steps({fault, "signal = { rank = 0, signal = 'USR1' }",
               "wait = { rank = 0, output = 'sent' }", "signal = { rank = '1-2', signal = 'USR2' }",
               "wait = { rank = 1, output = '^got " + first + "$', within = '20s' }",
               "wait = { rank = 2, output = '^got " + second + "$', within = '20s' }"});
  EXPECT_TRUE(
      ends_with(0, run_scenario(text + steps({"kill.rank = 'all'"}) + "[expect]\nexit = 'any'")));
}

TEST_F(a_scenario, fails_for_each_thing_that_does_not_hold) {
  const auto brief = shell_job(2, "echo one; echo two; echo oops >&2; exit $TUTTI_RANK", carry_on);
  const auto long_lived = shell_job(2, "echo one; exec sleep 60", carry_on);
  const std::string one = "wait = { rank = 0, output = 'one' }";
  const std::string lenient = "[expect]\nexit = 'any'\n";
  for (const auto& [text, complaint] : std::vector<std::pair<std::string, std::string>>{
           {brief, "s.toml: rank 1 exited with status 1; expected status 0"},
           {brief + "[expect]\nexit = 1", ":6: rank 0 exited with status 0; expected status 1"},
           {brief + lenient + "output = 'three'", ":7: no rank printed 'three'"},
           {brief + lenient + "output.all = ['one', 'x']", ":7: ranks 0-1 never printed 'x'"},
           {brief + lenient + "no_output.1 = 'o+ps'", ":7: rank 1 must not print 'o+ps', but"},
           {long_lived + "[expect]\nno_output = 'one'", "must not print 'one'"},
           {brief + steps({"wait = { rank = 0, output = 'two' }", one}),
            ":8: step 2, wait for rank 0 to print 'one': no such line came"},
           {brief + steps({"wait = { rank = 1, exit = 0 }"}), "0: rank 1 exited with status 1"},
           {brief + steps({"wait = { rank = 0, exit = 0 }", "kill = { rank = 0 }"}),
            "kill rank 0: too late: rank 0 exited"},
           {long_lived + steps({one, "wait = { rank = 0, output = 'one', within = '30ms' }"}),
            "not within 30ms; rank 0 still runs"},
           {brief + steps({"wait = { rank = 0, exit = 0 }",
                           "wait = { rank = 0, output = 'one', fresh = true }"}),
            "no such line came"},
           {long_lived + steps({"pause = { rank = 1 }"}) + "[expect]\nwithin = '30ms'",
            ":8: wait for all ranks to end: not within 30ms; rank 0 still runs, rank 1 is paused"},
           {"timeout = '50ms'\n" + long_lived, "timeout of 50ms has passed"},
           {"timeout = '50ms'\n" + long_lived + steps({"sleep = '1h'"}), "sleep for 1h: the scen"},
           {"timeout = '50ms'\n" + shell_job(1, "yes") + steps({"wait.output = 'n'"}), "timeout"},
           {shell_job(1, "exit 137") + "[expect]\nexit = 'SIGKILL'", "137; expected SIGKILL"},
           {"[job]\nranks = 1\ncommand = ['./absent']", "could not start './absent'"}})
    EXPECT_TRUE(ends_with(1, run_scenario(text), complaint)) << text;
}

TEST_F(a_scenario, matches_any_bytes_long_lines_and_a_last_line_without_its_end) {
  const auto job = shell_job(1, R"(printf 'a\377\0b caf\303\251\r\n'
head -c 500000 /dev/zero | tr '\0' x; printf 'y\nlast')");
  EXPECT_TRUE(
      ends_with(0, run_scenario(job + steps({"wait.output = 'b caf.$'", "wait.output = '^x.*y$'",
                                             "wait.output = '^last$'"}))));
}

TEST_F(a_scenario, is_repeated_and_reported) {
  const auto job = shell_job(1, R"(echo >>runs; printf '<\033\377&\n'; [ $(wc -l <runs) != 2 ])");
  const auto ran =
      run_scenario("name = 'a \"flaky\" one'\n" + job,
                   {"--repeat", "3", "--junit", folder.path() + "/r.xml", "--verbose"});
  EXPECT_TRUE(ends_with(1, ran, "1 of 3 runs failed"));
  EXPECT_THAT(ran.err, HasSubstr("s  [0] <"));
  EXPECT_THAT(contents_of("r.xml"),
              AllOf(HasSubstr(R"(<testsuites tests="3" failures="1" errors="0")"),
                    ContainsRegex("a &quot;flaky&quot; one .run 2.\"[^>]*\">\n +<failure message="),
                    HasSubstr("&lt;\\x1b\xef\xbf\xbd&amp;\n")));
}

TEST_F(a_scenario, that_fails_does_not_keep_the_next_from_running) {
  const auto second = folder.write("second.toml", shell_job(1, "true"));
  EXPECT_TRUE(ends_with(1, run_scenario(shell_job(1, "false"), {second}), "1 passed, 1 failed"));
}

} // namespace
} // namespace tutti::test
