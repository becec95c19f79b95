// A run leaves nothing behind, and needs no more rights than it says.

#include "scenarios/scripting.hpp"

#include <csignal>

#include <unistd.h>

namespace tutti::test {
namespace {

/// Each rank leaves a process in a session of its own, which shares a lock.
const std::string leaving_traces =
    "exec 9>lock; flock -s 9; setsid sleep 100 & echo >/dev/shm/$SHM_NAME;";

/// As in a container: a part of /proc is covered, so no other may be mounted.
const std::vector<std::string> with_masked_proc{
    "unshare", "-rm", "sh", "-c", R"(mount -t tmpfs x /proc/sys && exec unshare -rm "$@")", "sh"};

struct a_run : with_namespaces {
  std::string job_that_then(const std::string& script) const {
    return shell_job(2, leaving_traces + script, "hosts = 2\nenv.SHM_NAME = '" + shm_name + "'");
  }

  bool all_end_within(const char* seconds) const {
    return run({"flock", "-w", seconds, folder.path() + "/lock", "true"}).status == 0;
  }

  static std::vector<std::string> joined(std::vector<std::string> first,
                                         const std::vector<std::string>& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
  }

  /// Starts a run, and returns once its ranks have left their processes and files.
  void begin(const std::vector<std::string>& around = {}) {
    const auto job = job_that_then("echo up; sleep 100");
    script.emplace(joined(joined(around, {"sh", "-c", R"(exec "$@" 2>&1)", "sh"}),
                          command_for(job + steps({"wait = { rank = 'all', output = 'up' }"}),
                                      {"--verbose", "--junit", folder.path() + "/r.xml"})));
    ASSERT_TRUE(script->wait_for_line("wait for all ranks to end"));
    ASSERT_FALSE(all_end_within("0"));
  }

  ~a_run() override { std::filesystem::remove("/dev/shm/" + shm_name); }

  std::string shm_name = std::filesystem::path{folder.path()}.filename();
  std::optional<child_process> script;
};

TEST_F(a_run, leaves_nothing_when_it_ends) {
  EXPECT_TRUE(ends_with(0, run_scenario(job_that_then("true"))));
  EXPECT_TRUE(all_end_within("0"));
  EXPECT_FALSE(std::filesystem::exists("/dev/shm/" + shm_name));
}

TEST_F(a_run, that_is_interrupted_shows_where_and_leaves_nothing) {
  ASSERT_NO_FATAL_FAILURE(begin());
  script->send_signal(SIGINT);
  EXPECT_TRUE(ends_with(128 + SIGINT, script->wait(), "to end: interrupted\ntimeline:"));
  EXPECT_TRUE(all_end_within("0"));
  EXPECT_THAT(contents_of("r.xml"), HasSubstr("interrupted"));
}

TEST_F(a_run, that_is_killed_leaves_nothing) {
  ASSERT_NO_FATAL_FAILURE(begin());
  script->send_signal(SIGKILL);
  EXPECT_TRUE(all_end_within("30"));
  EXPECT_FALSE(std::filesystem::exists("/dev/shm/" + shm_name));
}

TEST_F(a_run, that_is_killed_leaves_no_process_where_it_can_have_no_pid_namespace) {
  ASSERT_NO_FATAL_FAILURE(begin(with_masked_proc));
  EXPECT_TRUE(std::filesystem::exists("/dev/shm/" + shm_name)) << "it has a view of its own";
  script->send_signal(SIGKILL);
  EXPECT_TRUE(all_end_within("30"));
}

TEST_F(a_run, needs_no_root_and_gives_its_ranks_no_rights) {
  if (has_spare_thread)
    GTEST_SKIP() << "TSan's thread rules out a user namespace";
  const auto job = shell_job(2, "id -u; grep CapEff /proc/self/status", "hosts = 2");
  auto command =
      command_for(job +
                  steps({"partition.hosts = [1]", "drop.share = 0.1", "delay.time = '1ms'",
                         "reset = {}", "partition = { from = 0, reject = 'reset' }", "heal = {}"}) +
                  "[expect]\noutput.all = ['^[1-9]', '^CapEff:\\s0+$']");
  if (::geteuid() == 0) {
    // The build may lie where nobody else can read.
    command[0] = folder.path() + "/tutti";
    std::filesystem::copy_file(tutti_command, command[0]);
    ASSERT_EQ(run({"chmod", "-R", "a+rX", folder.path()}).status, 0);
    const std::vector<std::string> as_nobody{"setpriv", "--reuid=65534", "--regid=65534",
                                             "--clear-groups"};
    if (const auto trial = run(joined(as_nobody, {"unshare", "-rn", "true"})); trial.status != 0)
      GTEST_SKIP() << "only root has namespaces here: " << trial.err;
    command = joined(as_nobody, command);
  }
  EXPECT_TRUE(ends_with(0, run(command)));
}

TEST_F(a_run, says_why_where_namespaces_are_not_allowed) {
  const std::vector<std::string> forbidding{
      "unshare", "-r", "sh", "-c", R"(echo 0 >/proc/sys/user/max_net_namespaces && exec "$@")",
      "sh"};
  if (const auto trial = run(joined(forbidding, {"true"})); trial.status != 0)
    GTEST_SKIP() << trial.err;
  EXPECT_TRUE(ends_with(3, run(joined(forbidding, command_for(shell_job(1, "true")))),
                        "cannot run here: make namespaces"));
}

} // namespace
} // namespace tutti::test
