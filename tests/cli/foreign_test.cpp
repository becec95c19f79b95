// Other launchers, as far as a mock can show. tests/launchers/ has the real ones.

#include "launching.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <barrier>
#include <list>
#include <mutex>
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

/// A PMI-1 server that works, and keeps all that it is given.
class pmi_job {
public:
  /// Runs `command` as each of `size` ranks.
  std::vector<outcome> serve(int size, const std::vector<std::string>& command) {
    std::barrier<> fence{size};
    std::vector<outcome> ends(size);
    std::vector<std::jthread> threads;
    std::list<child_process> started;
    for (int rank = 0; rank < size; ++rank) {
      int sockets[2] = {-1, -1};
      ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets);
      const tutti::detail::unique_fd theirs{sockets[1]};
      ::fcntl(theirs.get(), F_SETFD, 0);
      started.emplace_back(command, child_options{{{"PMI_FD", std::to_string(theirs.get())},
                                                   {"PMI_RANK", std::to_string(rank)},
                                                   {"PMI_SIZE", std::to_string(size)}}});
      threads.emplace_back([this, &fence, fd = sockets[0]] {
        answer(tutti::detail::unique_fd{fd}, fence);
        fence.arrive_and_drop();
      });
    }
    std::ranges::transform(started, ends.begin(), [](child_process& each) { return each.wait(); });
    return ends;
  }

  std::string heard;

private:
  void answer(const tutti::detail::unique_fd& socket, std::barrier<>& fence) {
    std::string line;
    for (char letter = 0; ::read(socket.get(), &letter, 1) == 1;) {
      line += letter;
      if (letter != '\n')
        continue;
      if (line == "cmd=barrier_in\n")
        fence.arrive_and_wait();
      const auto text = "cmd=" + reply_to(std::exchange(line, {})) + '\n';
      ::send(socket.get(), text.data(), text.size(), MSG_NOSIGNAL);
    }
  }

  std::string reply_to(const std::string& line) {
    const auto field = [&](const std::string& name) {
      const auto start = line.find(name + '=') + name.size() + 1;
      return line.substr(start, line.find_first_of(" \n", start) - start);
    };
    const std::lock_guard lock{in_use_};
    heard += line;
    if (field("cmd") == "put")
      values_[field("key")] = field("value");
    if (field("cmd") == "get")
      return "get_result rc=0 value=" + values_[field("key")];
    return variable_map{{"init", "response_to_init"},
                        {"get_maxes", "maxes vallen_max=1024"},
                        {"get_my_kvsname", "my_kvsname kvsname=job"},
                        {"put", "put_result"},
                        {"barrier_in", "barrier_out"},
                        {"finalize", "finalize_ack"}}[field("cmd")];
  }

  std::mutex in_use_;
  variable_map values_;
};

} // namespace

TEST(pmi, gives_all_ranks_one_secret_that_the_launcher_never_sees) {
  pmi_job launcher;
  const auto ends = launcher.serve(18, {TUTTI_EXCHANGING_RANK, "1", "1", "10", "60000"});
  ASSERT_THAT(ends.front().out, MatchesRegex("[0-9a-f]{64}\n"));
  EXPECT_THAT(ends, Each(Field(&outcome::out, ends.front().out)));
  EXPECT_THAT(launcher.heard, Not(HasSubstr(ends.front().out.substr(0, 16))));
}

TEST(pmi, is_asked_to_end_the_job_by_a_rank_that_aborts) {
  pmi_job launcher;
  launcher.serve(2, {TUTTI_SCRIPTED_RANK, "join", "1:abort=7"});
  EXPECT_THAT(launcher.heard, HasSubstr("cmd=abort exitcode=7\n"));
}

TEST(pmi, is_not_spoken_to_by_the_child_of_a_rank) {
  const auto ends =
      pmi_job{}.serve(2, {TUTTI_SCRIPTED_RANK, "join", "shell=" TUTTI_SCRIPTED_RANK " join"});
  EXPECT_EQ(ends.back().out, "rank 1 of 2\nrank 0 of 1\n");
}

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
      {{{"RANK", "0"}, {"WORLD_SIZE", "2"}}, "set TUTTI_TORCH_VARIABLES=true"},
      {{{"PMI_RANK", "0"}, {"PMI_SIZE", "3"}}, "started 3 tasks (PMI_SIZE=3)"},
      {{{"PALS_RANKID", "0"}, {"PALS_LOCAL_SIZE", "1"}}, "PALS started its tasks"},
      {{{"OMPI_COMM_WORLD_SIZE", "2"}}, "mpirun started 2 tasks"},
      {{{"PMI_PORT", "a:1"}}, "PMI_PORT"},
      {{{"PMI_FD", "999"}}, "descriptor 999 (PMI_FD) is not a socket"}};
  for (auto [variables, complaint] : cases) {
    EXPECT_THAT(start_alone(variables).out, HasSubstr(complaint));
    EXPECT_EQ(run(ranks(2, TUTTI_EXCHANGING_RANK " 1 1 1 60000"), {variables}).status, 0);
    variables["TUTTI_LAUNCHER"] = "none";
    EXPECT_EQ(start_alone(variables).status, 0);
  }
  EXPECT_EQ(start_alone({{"SLURM_STEP_NUM_TASKS", "1"}}).status, 0);
  EXPECT_EQ(start_alone({{"PMI_SIZE", "1"}, {"PMI_RANK", "0"}, {"PALS_RANKID", "0"}}).status, 0);
  EXPECT_THAT(start_alone({{"TUTTI_LAUNCHER", "pmix"}}).out, HasSubstr("PMIX_RANK is not set"));
}

TEST(launcher, refuses_a_program_that_speaks_pmi_to_it) {
  const auto job = run(ranks(2, "bash -c 'echo cmd=init pmi_version=1 >&$PMI_FD'; exec sleep 100",
                             {"--on-failure", "continue"}));
  EXPECT_EQ(job.status, 1);
  EXPECT_THAT(job.err, HasSubstr("runs a program of MPICH or its kin"));
}

TEST(launcher, that_is_absent_costs_no_library) {
  const auto end = start_alone({{"LD_DEBUG", "files"}});
  EXPECT_THAT(end.err, AllOf(HasSubstr("libc.so"), Not(HasSubstr("libpmix"))));
}
