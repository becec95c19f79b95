// `tutti top`, `tutti dump` and `tutti run --trace`, on jobs of real processes.

#include "inspect/timeline.hpp"
#include "runtime/scratch_folder.hpp"
#include "support/child_process.hpp"

#include <tutti/node.hpp>

#include <gmock/gmock.h>

#include <csignal>
#include <fstream>
#include <sstream>

#include <unistd.h>

namespace tutti::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using variables = std::map<std::string, std::string>;

std::vector<std::string> command_for(int ranks, const std::string& part,
                                     std::vector<std::string> options) {
  options.insert(options.begin(), {tutti_command, "run", "-n", std::to_string(ranks)});
  options.insert(options.end(), {TUTTI_INSPECTED_RANK, part});
  return options;
}

/// A job whose ranks have all said that they are ready.
struct running_job {
  running_job(int ranks, const std::string& part, const variables& more = {},
              const std::vector<std::string>& options = {})
      : launcher(command_for(ranks, part, options), {.environment = more}) {
    for (int i = 0; i < ranks; ++i)
      await_rank();
  }

  void await_rank() {
    std::string word;
    int rank = 0;
    pid_t pid = 0;
    std::istringstream line{launcher.wait_for_line(" is ").value_or("")};
    // A test would go on to signal process 0.
    if (!(line >> word >> rank >> word >> pid))
      throw std::runtime_error{"a rank has not got ready: " + line.str()};
    pids[rank] = pid;
  }

  outcome ask(const std::string& command, std::vector<std::string> options = {}) const {
    options.insert(options.begin(), {tutti_command, command, std::to_string(launcher.pid())});
    return run(options);
  }

  /// A rank is ready a moment before it waits.
  outcome dump_until(const std::string& text, const std::string& timeout = "30") const {
    outcome last;
    for (int tries = 0; tries < 20 && last.out.find(text) == std::string::npos; ++tries)
      last = ask("dump", {"--timeout", timeout});
    EXPECT_THAT(last.out, HasSubstr(text)) << last.err;
    return last;
  }

  child_process launcher;
  std::map<int, pid_t> pids;
};

const std::string planted =
    "Deadlock of ranks 0-2: rank 0 waits for rank 1, which waits for rank 0.";

TEST(dump, finds_a_planted_deadlock_over_each_transport) {
  for (const variables& way :
       {variables{}, variables{{"TUTTI_TRANSPORTS", "tcp"}, {"TUTTI_TLS", "true"}}}) {
    const running_job job{3, "deadlock", way};
    const auto said = job.dump_until(planted);
    EXPECT_EQ(said.status, 0);
    EXPECT_THAT(said.out,
                HasSubstr(", pid " + std::to_string(job.pids.at(1)) +
                          "): a thread waits\n"
                          "  receive (world, tag 7, 4 bytes) waits for rank 0 to send it\n"
                          "  message (world, tag 8, 4 bytes) from rank 0 has no receive\n"));
  }
}

TEST(dump, names_the_rank_that_never_calls_and_then_does_not_hang_on_it_frozen) {
  const running_job job{3, "straggle", {{"TUTTI_LIVENESS_TIMEOUT", "0"}}};
  auto said = job.dump_until("Held up by rank 2, which waits for no particular rank: ranks 0-1.");
  EXPECT_THAT(said.out, ContainsRegex("barrier \\(world, call 1\\) waits for rank.*2"));
  EXPECT_THAT(said.out, HasSubstr("no thread waits, nothing is pending"));
  EXPECT_THAT(said.out, Not(HasSubstr("eadlock")));

  ASSERT_EQ(::kill(job.pids.at(2), SIGSTOP), 0);
  said = job.dump_until("Held up by rank 2, which does not answer: ranks 0-1.\n"
                        "No answer from rank 2.\n",
                        "0.3");
  EXPECT_EQ(said.status, 1);
  said = job.ask("top", {"--count", "1", "--interval", "0.05", "--timeout", "0.2"});
  EXPECT_THAT(said.out, ContainsRegex("\n +2 [^\n]* does not answer: nothing came in 0.2 s\n"));
}

// The names of CAF's versions for the same types differ.
constexpr auto order_types = R"(\((caf::)?add(_atom)?, i(nt)?32(_t)?\))";

TEST(inspecting, names_actors_and_the_types_of_their_messages) {
  const running_job job{2, "stuck trade"};
  const auto said = job.dump_until("request of actor '\"tr\u00e4der\"' to actor 'order-book' (");
  EXPECT_THAT(said.out, ContainsRegex("get(_atom)?\\) waits for rank 1 to respond"));
  const auto table = job.ask("top", {"--count", "1", "--interval", "0.05"}).out;
  EXPECT_THAT(table, ContainsRegex("BACKLOG ACTOR\n.* order-book on rank 1\n"));
  EXPECT_THAT(table, ContainsRegex(std::string{"BACKLOG MESSAGE\n.* "} + order_types));
  const auto counters = job.ask("top", {"--prometheus"}).out;
  const std::string book = R"({home="1",name="order-book",poller="0",rank=)";
  EXPECT_THAT(counters, HasSubstr("tutti_actor_sent_total" + book + "\"0\"} 2\n"));
  EXPECT_THAT(counters, HasSubstr("tutti_actor_received_total" + book + "\"1\"} 2\n"));
  EXPECT_THAT(
      counters,
      ContainsRegex(std::string{R"(tutti_message_received_total.poller="0",rank="1",types=")"} +
                    order_types + "\". 1\n"));
}

/// The trace of processes that append to one file, which lacks its end.
timeline read_appended(const std::string& path) {
  std::stringstream text;
  text << std::ifstream{path}.rdbuf() << R"({"ph":"M","name":"end"}])";
  return timeline{text.str()};
}

TEST(the_setting_trace, names_actors_and_types_in_one_file_for_all_ranks) {
  const scratch_folder folder;
  const std::string path = folder.path() + "/job.json";
  EXPECT_EQ(run(command_for(2, "trade", {}), {.environment = {{"TUTTI_TRACE", path}}}).status, 0);
  const auto trace = read_appended(path);
  EXPECT_EQ(trace.versions, (std::map<int, int>{{0, 1}, {1, 1}}));
  EXPECT_THAT(
      trace.arrows,
      testing::Contains(ContainsRegex(
          std::string{R"(0 > 1: letter out .*"kind":"request","receiver":"actor 'order-book'",)"} +
          "\"sender\":\"actor '..tr\u00e4der..'\",\"types\":\"" + order_types)));
}

TEST(the_setting_trace, needs_no_launcher_and_adds_only_to_a_trace) {
  const scratch_folder folder;
  const std::string path = folder.path() + "/alone.json";
  const auto run_alone = [](const std::string& to) {
    return run({TUTTI_INSPECTED_RANK, "rounds"}, {.environment = {{"TUTTI_TRACE", to}}});
  };
  EXPECT_EQ(run_alone(path).status, 0);
  EXPECT_EQ(read_appended(path).arrows.size(), 10U);
  const auto once = std::filesystem::file_size(path);
  EXPECT_EQ(run_alone(path).status, 0);
  EXPECT_GT(std::filesystem::file_size(path), once);

  const auto refusal = [](const std::string& to) {
    settings values;
    EXPECT_TRUE(values.set("trace", to));
    const auto started = node::start(values);
    return started ? "it has started" : started.error().message();
  };
  std::ofstream{path, std::ios::app} << "{}\n]\n";
  EXPECT_THAT(refusal(path), HasSubstr("not a trace that can be added to"));
  std::ofstream{path} << "notes";
  EXPECT_THAT(refusal(path), HasSubstr("not a trace that can be added to"));
  EXPECT_EQ(std::filesystem::file_size(path), 5U);
  EXPECT_THAT(refusal(path + "/below"), HasSubstr("open the trace '" + path + "/below'"));
}

TEST(dump, says_that_a_rank_has_quiesced) {
  const running_job job{2, "quiesce"};
  EXPECT_EQ(job.dump_until("Held up by rank 1, which has quiesced: rank 0.").status, 0);
}

TEST(dump, shows_what_a_rank_that_is_stopping_waits_for) {
  const running_job job{2, "linger"};
  const auto said =
      job.dump_until("Held up by rank 1, which waits for no particular rank: rank 0.");
  EXPECT_THAT(said.out, HasSubstr("  synchronous send (world, tag 4, 4 bytes) waits for rank 1"));
}

TEST(inspecting, shows_a_dead_rank_as_such) {
  const running_job job{3, "idle", {}, {"--on-failure", "continue"}};
  ASSERT_EQ(::kill(job.pids.at(0), SIGKILL), 0);
  EXPECT_EQ(job.dump_until(") has died\nrank 1 ").status, 0);
  EXPECT_THAT(job.ask("top", {"--count", "1", "--interval", "0.01", "--timeout", "30"}).out,
              ContainsRegex("\n +0 [^ ]+ +has died\n +1 [^ ]+ +" + std::to_string(job.pids.at(1))));
  EXPECT_THAT(job.ask("top", {"--prometheus", "--timeout", "30"}).out,
              HasSubstr("tutti_rank_up{rank=\"0\"} 0\ntutti_rank_up{rank=\"1\"} 1\n"));
}

TEST(top, shows_the_rates_of_a_busy_job_until_it_ends_and_dump_finds_no_fault_in_it) {
  running_job job{2, "work"};
  EXPECT_THAT(job.dump_until("No rank is held up by another.").out, Not(HasSubstr("eadlock")));

  const auto scraped = job.ask("top", {"--prometheus", "--timeout", "30"});
  EXPECT_EQ(scraped.status, 0);
  EXPECT_THAT(scraped.out, HasSubstr("tutti_rank_up{rank=\"1\"} 1\n"));
  EXPECT_THAT(scraped.out, ContainsRegex("\ntutti_endpoint_bytes_received_total\\{peer=\"0\","
                                         "poller=\"0\",rank=\"1\"\\} [1-9]"));

  child_process top{{tutti_command, "top", std::to_string(job.pids.at(1)), "--interval", "0.1"}};
  const auto busy =
      ContainsRegex("^ +0 [^ ]+ +" + std::to_string(job.pids.at(0)) + "( +[1-9][0-9.]*[kMG]?){5} ");
  std::string row;
  for (int tables = 0; tables < 100 && !testing::Value(row, busy); ++tables)
    row = top.wait_for_line("    0 ").value_or("");
  EXPECT_THAT(row, busy);
  job.launcher.send_signal(SIGTERM);
  const auto end = top.wait();
  EXPECT_EQ(end.status, 0);
  EXPECT_THAT(end.out, testing::EndsWith("The job has ended.\n"));
}

TEST(inspecting, says_why_it_finds_no_job) {
  const auto complaint = [](std::vector<std::string> words, int status) {
    words.insert(words.begin(), {tutti_command, "dump"});
    const auto said = run(words);
    EXPECT_EQ(said.status, status) << said.err;
    return said.err;
  };
  const auto ours = std::to_string(::getpid());
  EXPECT_THAT(complaint({ours}, 1), HasSubstr("no rank of yours is process " + ours));
  EXPECT_THAT(complaint({"99999999"}, 1), HasSubstr("there is no process 99999999"));
  EXPECT_THAT(complaint({"--address", "nowhere"}, 1), HasSubstr("'nowhere' is not HOST:PORT"));
  EXPECT_THAT(complaint({"--address", "127.0.0.1:1"}, 1), HasSubstr("needs the job's secret"));
  EXPECT_THAT(complaint({"--timeout", "nan"}, 2), HasSubstr("--timeout"));
  const running_job one{2, "deadlock"};
  const running_job two{2, "deadlock"};
  EXPECT_THAT(complaint({ours}, 1), HasSubstr("there are 2 jobs; name one by its PID: "));
}

TEST(inspecting, is_not_open_to_another_user) {
  const std::vector<std::string> as_nobody{"setpriv", "--reuid=65534", "--regid=65534",
                                           "--clear-groups", tutti_command};
  const auto run_as_nobody = [&](const std::vector<std::string>& words) {
    auto all = as_nobody;
    all.insert(all.end(), words.begin(), words.end());
    return run(all);
  };
  if (const auto trial = run_as_nobody({"--version"}); trial.status != 0)
    GTEST_SKIP() << "cannot run the command as another user: " << trial.err;
  const running_job job{2, "deadlock"};
  const auto said = run_as_nobody({"dump", std::to_string(job.pids.at(0))});
  EXPECT_EQ(said.status, 1);
  EXPECT_EQ(said.out, "");
  EXPECT_THAT(said.err, HasSubstr("no rank of yours"));
}

TEST(inspecting, reaches_all_hosts_from_one_rank_or_one_address_with_the_right_secret) {
  if (run({"unshare", "-rnm", "ip", "link", "add", "trial", "type", "bridge"}).status != 0)
    GTEST_SKIP() << "no namespaces here";
  const std::string tests = TUTTI_SOURCE_DIR "/tests";
  const auto said = run({"unshare", "-rnm", tests + "/system/hosts.sh", "4",
                         tests + "/inspect/three_hosts.sh", tutti_command, TUTTI_INSPECTED_RANK});
  EXPECT_EQ(said.status, 0) << said.out << said.err;
  EXPECT_THAT(said.out, HasSubstr("owner: " + planted));
  EXPECT_THAT(said.out, HasSubstr("secret: " + planted));
  EXPECT_THAT(said.out, ContainsRegex("guess: tutti: [^\n]*does not know this job's secret"));
}

timeline timeline_in(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream{path}.rdbuf();
  return timeline{text.str()};
}

timeline trace_of(const std::string& part, int status, std::vector<std::string> options = {}) {
  const scratch_folder folder;
  const auto path = folder.write("trace.json", "");
  options.insert(options.end(), {"--trace", path});
  const auto said = run(command_for(3, part, options));
  EXPECT_EQ(said.status, status) << said.err;
  return timeline_in(path);
}

/// Both hosts are this machine.
const std::vector<std::string> on_two_hosts{"--hosts", "a,b:2", "--rsh", "f() { $2; }; f"};

const std::string round_trip = R"(: message out {"bytes":1000,"communicator":0,"tag":3})";

TEST(trace, has_all_ranks_on_one_timeline) {
  const auto seen = trace_of("finish", 0);
  EXPECT_EQ(seen.versions, (std::map<int, int>{{0, 1}, {1, 1}, {2, 1}}));
  for (const char* pair : {"0 > 1", "1 > 2", "2 > 0"})
    EXPECT_EQ(seen.arrows.count(pair + round_trip), 10U) << pair;
  EXPECT_EQ(seen.from_nowhere, 0);
  EXPECT_LT(seen.most_backwards, 1.0);
  EXPECT_THAT(seen.spans, testing::Contains(ContainsRegex("^2: .*: allreduce$")));
  EXPECT_THAT(seen.open_spans, testing::IsEmpty());

  // What was written to read stored traces has to read new ones.
  const auto stored = timeline_in(TUTTI_SOURCE_DIR "/tests/inspect/version_1.json");
  EXPECT_EQ(stored.arrows.size(), 1U);
  EXPECT_THAT(seen.members(), testing::IsSupersetOf(stored.members()));
}

TEST(trace, is_whole_when_a_rank_is_killed) {
  for (const auto& where : {std::vector<std::string>{}, on_two_hosts}) {
    const auto seen = trace_of("die", 128 + SIGKILL, where);
    EXPECT_EQ(seen.versions.size(), 3U);
    for (const char* pair : {"0 > 1", "1 > 2"})
      EXPECT_GE(seen.arrows.count(pair + round_trip), 1U) << pair;
  }
}

TEST(trace, keeps_the_arrows_of_several_pollers_apart) {
  const scratch_folder folder;
  const auto path = folder.write("trace.json", "");
  const auto said = run(command_for(2, "two pollers", {"--trace", path}),
                        {.environment = {{"TUTTI_POLLERS", "2"}}});
  EXPECT_EQ(said.status, 0) << said.err;
  const auto seen = timeline_in(path);
  EXPECT_EQ(seen.from_nowhere, 0);
  std::set<int> threads;
  for (const auto& each : seen.events)
    if (each["name"] == "message in" && each["args"].value("tag", 0) == 3)
      threads.insert(each["tid"].get<int>());
  EXPECT_EQ(threads.size(), 4U);
}

TEST(trace, leaves_out_half_an_event) {
  const scratch_folder folder;
  const auto path = folder.write("trace.json", "");
  const auto said = run({tutti_command, "run", "-n", "2", "--trace", path, "bash", "-c",
                         R"(printf '{"ph":"i","name":"whole"},\n{"ph":' >&"$TUTTI_TRACE_FD")"});
  EXPECT_EQ(said.status, 0) << said.err;
  const auto is_whole = [](const auto& event) { return event["name"] == "whole"; };
  EXPECT_EQ(std::ranges::count_if(timeline_in(path).events, is_whole), 2);
}

TEST(trace, has_a_restarted_rank_as_a_new_process_and_dump_follows_it) {
  const scratch_folder folder;
  const auto path = folder.write("trace.json", "");
  running_job job{2, "idle", {}, {"--on-failure", "restart", "--trace", path}};
  ASSERT_EQ(::kill(job.pids.at(1), SIGKILL), 0);
  job.await_rank();
  job.dump_until(", pid " + std::to_string(job.pids.at(1)) + "): no thread waits");
  job.launcher.send_signal(SIGTERM);
  job.launcher.wait();
  EXPECT_EQ(timeline_in(path).versions, (std::map<int, int>{{0, 1}, {1, 1}, {65'537, 1}}));
}

TEST(trace, that_cannot_be_written_is_an_error_before_any_rank_starts) {
  for (const std::string path : {"/dev/full", "/dev/null/trace.json"}) {
    const auto said = run({tutti_command, "run", "-n", "1", "--trace", path, "echo", "started"});
    EXPECT_EQ(said.status, 1);
    EXPECT_EQ(said.out, "");
    EXPECT_THAT(said.err, HasSubstr("write the trace to " + path));
  }
}

} // namespace
} // namespace tutti::test
