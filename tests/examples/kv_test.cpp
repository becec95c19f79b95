// The key-value service, as its tutorial runs it. tests/scenarios/ has it under faults.

#include "runtime/scratch_folder.hpp"
#include "support/child_process.hpp"

#include <gmock/gmock.h>

#include <csignal>

using namespace tutti::test;

namespace {

struct kv : testing::Test {
  /// Starts a job of that size in place of the last one.
  void serve(int ranks) {
    job.emplace(std::vector<std::string>{
        tutti_command, "run", "-n", std::to_string(ranks), "--on-failure", "continue", "sh", "-c",
        R"(echo pid $$; exec "$0" "$@")", std::string{TUTTI_BIN_DIR} + "/tutti-kv-server",
        folder.path() + "/kv.db", secret, "0", "lo"});
    addresses.clear();
    pids.clear();
    for (int lines = 0; lines < 2 * ranks; ++lines) {
      const auto line = job->wait_for_line().value();
      const auto number = line.substr(line.rfind(' ') + 1);
      if (line.starts_with("pid"))
        pids.push_back(std::stoi(number));
      else
        addresses += (addresses.empty() ? "localhost:" : ",localhost:") + number;
    }
  }

  /// What the command line prints.
  std::string ask(std::vector<std::string> words) const {
    words.insert(words.begin(), {TUTTI_BIN_DIR "/tutti-kv", addresses, secret});
    const auto ran = run(words);
    return ran.status == 0 ? ran.out : "failed: " + ran.err;
  }

  scratch_folder folder;
  std::string secret = folder.write("clients.secret", "a secret of the clients\n");
  std::optional<child_process> job;
  std::string addresses;
  std::vector<pid_t> pids;
};

TEST_F(kv, keeps_its_values_through_a_kill_and_from_one_job_to_the_next) {
  serve(3);
  EXPECT_EQ(ask({"put", "a b", "two words"}), "stored\n");
  EXPECT_EQ(ask({"add", "visits"}), "1\n");
  ::kill(pids[0], SIGKILL);
  ::kill(pids[1], SIGKILL);
  EXPECT_EQ(ask({"add", "visits"}), "2\n");
  job->send_signal(SIGTERM);
  job->wait();
  serve(1);
  EXPECT_EQ(ask({"add", "visits"}), "3\n");
  EXPECT_EQ(ask({"get", "a b"}), "two words\n");
  EXPECT_EQ(ask({"get", "absent"}), "\n");
}

TEST_F(kv, names_what_is_wrong) {
  using testing::HasSubstr;
  serve(1);
  EXPECT_THAT(ask({"put", "a"}), HasSubstr("usage:"));
  EXPECT_EQ(ask({"put", "a", "text"}), "stored\n");
  EXPECT_THAT(ask({"add", "a"}), HasSubstr("the value is no count"));
  EXPECT_THAT(ask({"get", std::string(2000, 'k')}), HasSubstr("the key has 2000 bytes"));
  secret = folder.write("other.secret", "not the secret of the clients");
  EXPECT_THAT(ask({"get", "a"}), HasSubstr("the client's secret is wrong"));
}

TEST_F(kv, shows_its_owners_and_leases_in_top_and_dump) {
  using testing::ContainsRegex;
  serve(2);
  EXPECT_EQ(ask({"add", "visits"}), "1\n");
  const auto pid = std::to_string(job->pid());
  EXPECT_THAT(run({tutti_command, "top", pid, "--count", "1", "--interval", "0.05"}).out,
              ContainsRegex("OWNER SHARDS RUNNING TAKEN RELEASED WAITING  LEASE NAME\n +0 +128 "
                            "+[01] +[0-9]+ +[0-9]+ +0 +[0-9.]+s kv\n +1 +128 "));
  EXPECT_THAT(
      run({tutti_command, "dump", pid}).out,
      ContainsRegex("'kv': shards 128, actors 1, taken [0-9]+, released [0-9]+, lease [0-9.]+s"));
}

} // namespace
