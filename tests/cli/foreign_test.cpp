// Other launchers, as far as a mock can show. tests/launchers/ has the real ones.

#include "launching.hpp"

#include <gmock/gmock.h>

#include <thread>

#include <sys/socket.h>

using namespace tutti::test;
using namespace testing;

namespace {

using variable_map = std::map<std::string, std::string>;

outcome start_alone(variable_map variables, const char* timeout_ms = "60000") {
  return run({TUTTI_EXCHANGING_RANK, "2", "2", "700", timeout_ms}, {std::move(variables)});
}

/// A PMI-1 server for a job of one, which answers the commands in `quirks` as those say.
class pmi_mock {
public:
  explicit pmi_mock(variable_map quirks = {}) : answers_(std::move(quirks)) {
    answers_.insert({{"init", "cmd=response_to_init rc=0 pmi_version=1 pmi_subversion=1\n"},
                     {"get_maxes", "vallen_max=100 cmd=maxes kvsname_max=9 keylen_max=64\n"},
                     {"get_my_kvsname", "cmd=my_kvsname rc=0 kvsname=1.0\n"},
                     {"put", "cmd=put_result rc=0\n"},
                     {"barrier_in", "cmd=barrier_out\n"},
                     {"finalize", "cmd=finalize_ack\n"}});
    int ends[2] = {-1, -1};
    ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    ::fcntl(ends[1], F_SETFD, 0);
    ours_ = tutti::detail::unique_fd{ends[0]};
    theirs_ = tutti::detail::unique_fd{ends[1]};
  }

  /// Runs a process that is told that it is rank 0 of `size`.
  outcome serve(const char* size = "1", const char* timeout_ms = "60000") {
    std::thread server{[this] { answer(); }};
    auto end = start_alone({{"PMI_FD", std::to_string(theirs_.get())},
                            {"PMI_RANK", "0"},
                            {"PMI_SIZE", size},
                            {"PMIX_RANK", "5"}},
                           timeout_ms);
    theirs_ = {};
    server.join();
    return end;
  }

  std::vector<std::string> heard;

private:
  void answer() {
    std::string line;
    for (char letter = 0; ::read(ours_.get(), &letter, 1) == 1;) {
      line += letter;
      if (letter != '\n')
        continue;
      const auto& text = answers_[line.substr(4, line.find_first_of(" \n") - 4)];
      heard.push_back(std::exchange(line, {}));
      if (text == "hang up")
        ::shutdown(ours_.get(), SHUT_RDWR);
      ::send(ours_.get(), text.data(), text.size(), MSG_NOSIGNAL);
    }
  }

  variable_map answers_;
  tutti::detail::unique_fd ours_;
  tutti::detail::unique_fd theirs_;
};

} // namespace

TEST(pmi, is_greeted_once_and_left_once_and_gets_no_value_too_long) {
  pmi_mock launcher;
  const auto end = launcher.serve();
  ASSERT_EQ(end.status, 0) << end.out;
  EXPECT_THAT(launcher.heard, Contains(StartsWith("cmd=init ")).Times(1));
  EXPECT_EQ(launcher.heard.back(), "cmd=finalize\n");
  EXPECT_THAT(launcher.heard, Each(Not(ContainsRegex("value=.{100}\n"))));
}

TEST(pmi, names_what_is_wrong_with_its_server) {
  const std::tuple<const char*, std::string, const char*> cases[] = {
      {"init", "HTTP/1.1 400\n", "in place of response_to_init"},
      {"init", std::string(10'000, 'x'), "in place of response_to_init"},
      {"get_maxes", "cmd=maxes vallen_max=2\n", "offers no store"},
      {"put", "cmd=put_result rc=-1 msg=full\n", "rc=-1 full"},
      {"barrier_in", "hang up", "has gone"},
      {"get", "cmd=get_result rc=0 value=zxy\n", "garbled what rank 1 gave"},
      {"get", "cmd=get_result rc=0 value=m\n", "garbled what rank 1 gave"},
      {"get", "cmd=get_result rc=0 value=m" + std::string(4000, '0') + '\n', "garbled"}};
  for (const auto& [command, answer, complaint] : cases) {
    pmi_mock launcher{{{command, answer}}};
    EXPECT_THAT(launcher.serve("2").out, HasSubstr(complaint)) << answer;
    EXPECT_THAT(launcher.heard, Not(Contains("cmd=finalize\n")));
  }
  EXPECT_THAT(pmi_mock(variable_map{{"barrier_in", ""}}).serve("2", "1000").out,
              HasSubstr("not all of the 2 ranks arrived"));
  EXPECT_THAT(pmi_mock{}.serve("none").out, HasSubstr("read PMI_SIZE"));
}

TEST(launcher, that_offers_no_way_to_meet_is_an_error_and_not_a_job_of_one) {
  const std::pair<variable_map, const char*> cases[] = {
      {{{"SLURM_STEP_NUM_TASKS", "4"}}, "srun started 4 tasks"},
      {{{"PMI_PORT", "a:1"}}, "PMI_PORT"},
      {{{"PMI_FD", "999"}}, "descriptor 999 (PMI_FD) is not a socket"}};
  for (auto [variables, complaint] : cases) {
    EXPECT_THAT(start_alone(variables).out, HasSubstr(complaint));
    EXPECT_EQ(run(ranks(2, TUTTI_EXCHANGING_RANK " 1 1 1 60000"), {variables}).status, 0);
    variables["TUTTI_LAUNCHER"] = "none";
    EXPECT_EQ(start_alone(variables).status, 0);
  }
  EXPECT_EQ(start_alone({{"SLURM_STEP_NUM_TASKS", "1"}}).status, 0);
  EXPECT_THAT(start_alone({{"TUTTI_LAUNCHER", "pmix"}}).out, HasSubstr("PMIX_RANK is not set"));
}

TEST(launcher, that_is_absent_costs_no_library) {
  const auto end = start_alone({{"LD_DEBUG", "files"}});
  EXPECT_THAT(end.err, AllOf(HasSubstr("libc.so"), Not(HasSubstr("libpmix"))));
}
