// A scenario means the same however it was saved, or is refused with the line and the cause.

#include "scenarios/scripting.hpp"

namespace tutti::test {
namespace {

using a_file = with_files;
using a_saved_file = with_namespaces;

/// It fails in its last line, so the report shows how all was understood.
const std::string sample = R"toml(name = "café"
timeout = "30s"

[job]
ranks = 2
command = ["sh", "-c", """
echo one
[ $TUTTI_RANK = 0 ] || sleep 60
"""]
on_failure = "continue"

[[step]]
wait = { rank = 1, output = "^one$", within = "20s" }

[[step]]
kill = { rank = 1 }

[expect]
exit = { default = 0, 1 = "SIGTERM" }
)toml";

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  EXPECT_THAT(text, HasSubstr(from));
  for (auto at = text.find(from); at != text.npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
  return text;
}

std::string as_utf16(const std::string& latin1) {
  std::string bytes = "\xff\xfe";
  for (const char letter : latin1)
    bytes += {letter, '\0'};
  return bytes;
}

TEST_F(a_saved_file, means_the_same_in_every_form) {
  for (const auto& text : {
           sample,
           "\xef\xbb\xbf" + sample,
           "\xef\xbb\xbf" + replaced(sample, "\n", "\r\n"),
           replaced(replaced(sample, R"(""")", "'''"), "\n", "\r\n"),
           replaced(sample, "]\n", "]\r\n"),
           replaced(sample, "\n", "\r"),
           as_utf16(replaced(sample, "é", "\xe9")),
           sample.substr(0, sample.size() - 1),
           "# A comment\n\nversion = 1\n" + sample + "\n\n  \n",
           replaced(sample, "}\n", "} \t# why\n"),
           replaced(sample, "\n[[", "\n\t  [["),
           replaced(replaced(sample, "ranks = 2", "'ranks'='2'"), "\"20s\"", "'20 S'"),
           replaced(replaced(sample, "\"SIGTERM\"", "'term'"), "\"continue\"", "'Continue'"),
           replaced(sample, "kill = { rank = 1 }", "[step.kill]\nrank = [1]"),
           replaced(sample, "kill = { rank = 1 }", "kill.rank = \"1\""),
           replaced(sample, "exit = { default = 0, 1 = \"SIGTERM\" }",
                    "[expect.exit]\n\"1\" = 'TERM'"),
       })
    EXPECT_THAT(run_scenario(text).out,
                AllOf(HasSubstr("s.toml: café ("), HasSubstr("s  step 2, kill rank 1\n"),
                      HasSubstr(": rank 1 was killed by SIGKILL; expected SIGTERM\ntimeline")))
        << text;
}

TEST_F(a_file, with_a_mistake_is_refused_with_the_line_and_the_cause) {
  const std::string kill = "kill = { rank = 1 }";
  for (const auto& [from, to, complaint] : std::vector<std::array<std::string, 3>>{
           {"timeout", "timout", ":2: unknown key 'timout'; did you mean 'timeout'?"},
           {"[[step]]", "[[steps]]", ":12: unknown key 'steps'; did you mean 'step'?"},
           {"ranks", "Ranks", ":5: job: unknown key 'Ranks'; did you mean 'ranks'?"},
           {"ranks = 2", "ranks = 2\ntimeout = '1s'",
            ":6: job: unknown key 'timeout'; it belongs at"},
           {"within", "timeout", ":13: step.wait: unknown key 'timeout'; did you mean 'within'?"},
           {"output", "regex", "'regex'; the keys here are rank, output, exit, within, fresh"},
           {"kill", "kil", ":16: step: unknown key 'kil'; did you mean 'kill'?"},
           {"default", "defualt", ":19: expect.exit.defualt: unknown key; did you mean 'default'?"},
           {"name =", "version = 2\nnovelty =", ":1: version: this tutti reads version 1"},
           {"ranks = 2\n", "", ":4: job: 'ranks' is missing"},
           {"ranks = 2", "ranks = 0", ":5: job.ranks: '0' is out of range"},
           {"ranks = 2", "ranks = 2\nhosts = 3", ":6: job.hosts: there are more hosts than ranks"},
           {"command =", "command.0 =", "job.command: rank 1 has none"},
           {"\"continue\"", "'contine'", "did you mean 'continue'?"},
           {"\"30s\"", "30", ":2: timeout: '30' needs a unit"},
           {"\"30s\"", "30s", "; words and times need quotes"},
           {"\"30s\"", "“30s”", "; the line has curly quotes"},
           {"^one$", "(one", ":13: step.wait.output: '(one' is not a regular expression"},
           {"^one$", "\\d", "; put a pattern with backslashes in single quotes"},
           {"^one$", "\\bone", ":13: step.wait.output: in double quotes \\b is a backspace"},
           {kill, "kill = { rank = 2 }", ":16: step.kill.rank: there is no rank 2"},
           {kill, "kill = { rank = -1 }", "there is no rank -1"},
           {kill, "kill = { rank = 'any' }", ":16: step.kill.rank: \"any\" is only for output"},
           {kill, "kill = 1", ":16: step.kill: write it as kill = { rank = 1 }"},
           {kill, "kill = {\nrank = 1 }", "; a table in braces must end on its line"},
           {kill, "", ":15: step: it needs an action"},
           {kill, kill + "\nsleep = '1s'", ":17: step.sleep: this step has 'kill' already"},
           {kill, kill + '\n' + kill, "each action needs a [[step]] of its own"},
           {kill, "partition = { hosts = [0] }", ":16: step.partition: it acts between hosts"},
           {"SIGTERM", "SIGTREM",
            ":19: expect.exit.1: 'SIGTREM' is not a signal; did you mean 'SIGTERM'"},
           {"default = 0", "default = 256", "'256' is out of range"},
           {"default = 0", "0-1 = 0", "rank 1 is under '0-1' already"},
           {"ranks = 2", "ranks\u00a0= 2", "; the line has a no-break space"},
           {"é", "\xe9", ":1: "},
           {"name", std::string{"n\0a\0", 4}, ":1: the file is UTF-16 without a byte-order mark"},
           {sample, "", ":1: there is no [job]"}})
    EXPECT_TRUE(ends_with(2, run_scenario(replaced(sample, from, to)), complaint));

  const auto job = shell_job(2, "true", "hosts = 2");
  for (const auto& [action, complaint] : std::vector<std::array<std::string, 2>>{
           {"drop = { share = 5 }", ":6: step.drop.share: '5' is not a share from 0 to 1"},
           {"drop = { share = nan }", "is not a share"},
           {"partition = { hosts = [0, 1] }", "all hosts are on one side"},
           {"partition = { hosts = [[0], [0, 1]] }", "host 0 is on two sides"},
           {"partition = { hosts = [0], to = 1 }", "it acts both ways, and 'from' and 'to' one"},
           {"partition = { from = 'all' }", "no host is left for the other end"},
           {"partition = { from = 0, reject = 'rest' }", "did you mean 'reset'?"},
           {"flap = { from = 0, down = '1s' }", "step.flap: 'up' is missing"},
           {"flap = { from = 0, down = '0s', up = '1s' }", "down: it must be longer than 0"},
           {"delay = { time = '1s', to = 2 }", "step.delay.to: there is no host 2"},
           {"reset = { from = 0 }", "unknown key 'from'"},
           {"heal = false", "write it as heal = {}"}})
    EXPECT_TRUE(ends_with(2, run_scenario(job + steps({action})), complaint));
}

TEST_F(a_file, that_is_large_and_senseless_is_refused_in_a_short_line) {
  const auto times = [](int count, const std::string& part) {
    std::string text;
    while (count-- > 0)
      text += part;
    return text;
  };
  const std::string job = "[job]\nranks = 1024\ncommand = ['true'";
  for (const auto& text : {
           times(100'000, "x.") + "x = 1",
           "x = " + times(200'000, "["),
           times(200'000, "x") + " = 1",
           "timeout = '" + times(200'000, "x") + "'",
           job + times(50'000, ",1") + "]\n[expect]\nexit = [" + times(50'000, "0,") +
               "]\nwithin = 1",
           job + "]\n[[step]]\nkill.rank = '" + times(50'000, "all,") + "x'",
           job + "]\n[expect.output]\n'" + times(50'000, "0,") + "0' = [" + times(50'000, "1,") +
               "]",
       }) {
    const auto ran = run_scenario(text);
    EXPECT_EQ(ran.status, 2) << text.substr(0, 80);
    EXPECT_LT(ran.err.size(), 1000U) << text.substr(0, 80);
  }
}

TEST_F(a_saved_file, has_a_name_of_plain_text_in_the_report) {
  const auto ran = run_scenario(R"(name = "a\nPASS \u001b[2J")" + ('\n' + shell_job(1, "true")));
  EXPECT_EQ(lines_of(ran.out).size(), 1U);
  EXPECT_THAT(ran.out, Not(HasSubstr("\x1b")));
}

TEST_F(a_file, that_is_bad_keeps_all_from_running_and_is_in_the_report) {
  const auto ran =
      run_scenario(shell_job(1, "touch ran"), {folder.path() + "/absent.toml", folder.path(),
                                               "--junit", folder.path() + "/r.xml"});
  EXPECT_TRUE(ends_with(2, ran, "absent.toml: No such file"));
  EXPECT_FALSE(std::filesystem::exists(folder.path() + "/ran"));
  EXPECT_THAT(contents_of("r.xml"), HasSubstr(R"(errors="2")"));
}

TEST_F(a_file, is_not_overwritten_by_the_report) {
  EXPECT_TRUE(ends_with(2, run_scenario(sample, {"--junit", folder.write("other.toml", sample)})));
  EXPECT_EQ(contents_of("other.toml"), sample);
  EXPECT_TRUE(
      ends_with(2, run_scenario(sample, {"--junit", folder.path() + "/no/r.xml"}), "No such file"));
}

} // namespace
} // namespace tutti::test
