#include "bench/plan.hpp"
#include "support/child_process.hpp"

#include <gmock/gmock.h>

using namespace tutti::test;
using bench::coverage;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::ExitedWithCode;
using testing::HasSubstr;
using testing::MatchesRegex;

namespace {

outcome run_bench(std::vector<std::string> arguments, const child_options& options = {}) {
  arguments.insert(arguments.begin(), {tutti_command, "bench"});
  return run(std::move(arguments), options);
}

/// Matches one JSON object that has exactly these keys, each with a positive number.
auto is_json_of(const std::vector<std::string>& rows) {
  std::string members;
  for (const auto& row : rows)
    members += (members.empty() ? "\"" : ", \"") + row + R"(": [1-9][0-9]*\.[0-9]+)";
  return MatchesRegex("\\{" + members + "\\}\n");
}

} // namespace

TEST(bench, gives_the_distance_of_the_cores_beside_each_row) {
  const std::string program = TUTTI_BIN_DIR "/tutti-bench";
  const auto ran =
      run({tutti_command, "run", "-n", "3", program, "--json", "--distance", "barrier"});
  EXPECT_THAT(ran.out, is_json_of({"barrier", "barrier_distance"})) << ran.err;
}

TEST(bench, json_has_every_default_row) {
  const auto ran = run_bench({"--json"});
  ASSERT_EQ(ran.status, 0) << ran.err;
  EXPECT_THAT(ran.out, is_json_of({"latency_8B",
                                   "latency_4KiB",
                                   "latency_64KiB",
                                   "stream_8B",
                                   "stream_1MiB",
                                   "match_4096_deep",
                                   "barrier",
                                   "allreduce_8B",
                                   "allreduce_64KiB",
                                   "allreduce_4MiB",
                                   "bcast_1MiB",
                                   "alltoall_64KiB",
                                   "put_8B",
                                   "put_1MiB",
                                   "get_8B",
                                   "get_1MiB",
                                   "actor_latency_8B",
                                   "actor_stream_8B",
                                   "actor_latency_8B_scheduled",
                                   "actor_request",
                                   "actor_100_to_100",
                                   "actor_vector_64KiB",
                                   "actor_cpu_1000_a_second",
                                   "actor_shared_4KiB",
                                   "actor_shared_4MiB",
                                   "entity_request",
                                   "topic_8B",
                                   "topic_8B_by_sends",
                                   "failover",
                                   "start_32"}));
}

TEST(bench, runs_rows_of_any_size_on_three_ranks_over_tcp) {
  const auto ran =
      run_bench({"-n", "3", "--json", "latency_0B", "stream_301B_fresh", "allreduce_12B_fresh",
                 "bcast_5KiB", "alltoall_3B", "put_301B", "get_3B", "latency_0B"},
                {.environment = {{"TUTTI_TRANSPORTS", "tcp"}}});
  ASSERT_EQ(ran.status, 0) << ran.err;
  EXPECT_THAT(ran.out, is_json_of({"latency_0B", "stream_301B_fresh", "allreduce_12B_fresh",
                                   "bcast_5KiB", "alltoall_3B", "put_301B", "get_3B"}));
}

TEST(bench, prints_a_table_by_default) {
  EXPECT_THAT(lines_of(run_bench({"barrier"}).out),
              ElementsAre(MatchesRegex("row +time"), MatchesRegex("barrier +[0-9.]+ [num]s")));
}

TEST(bench, tells_of_an_unknown_row_once_and_lists_the_known) {
  const auto ran = run_bench({"-n", "3", "barrier", "latncy_8B"});
  EXPECT_EQ(ran.status, 2);
  EXPECT_EQ(ran.out, "");
  EXPECT_THAT(ran.err, ContainsRegex("unknown row 'latncy_8B'.*latency_8B.*match_4096_deep"));
  EXPECT_EQ(ran.err.find("unknown row"), ran.err.rfind("unknown row"));
}

TEST(bench, says_why_a_row_cannot_run) {
  const auto problem = [](std::string row, int ranks) {
    return bench::make_plan(std::array{row.data()}, ranks).problem;
  };
  EXPECT_THAT(problem("latency_8B", 1), HasSubstr("at least 2 ranks"));
  EXPECT_THAT(problem("allreduce_6B", 2), HasSubstr("multiple of 4"));
  EXPECT_THAT(problem("stream_17179869184GiB", 2), HasSubstr("memory"));
  for (const char* row :
       {"latency_8", "latency_-8B", "stream_B", "start_0", "start_8B", "put_8B_fresh"})
    EXPECT_THAT(problem(row, 2), HasSubstr("unknown row"));
}

TEST(bench, fails_for_a_stale_or_damaged_message) {
  std::vector<std::byte> message(301);
  bench::write_message<coverage::ends>(message, 7);
  bench::check_message<coverage::ends>(message, 7);
  EXPECT_EXIT(bench::check_message<coverage::ends>(message, 8), ExitedWithCode(1), "message 8");

  for (const int damaged : {150, 300}) {
    bench::write_message<coverage::whole>(message, 7);
    bench::check_message<coverage::whole>(message, 7);
    message[damaged] ^= std::byte{1};
    EXPECT_EXIT(bench::check_message<coverage::whole>(message, 7), ExitedWithCode(1), "301 bytes");
  }
}

TEST(bench, measures_each_kind_of_growth) {
  const std::string program = TUTTI_BIN_DIR "/tutti-growth";
  for (const std::string work :
       {"messages", "bytes", "requests", "communicators", "actors", "ranks"}) {
    const auto ran =
        run({tutti_command, "run", "-n", work == "ranks" ? "1" : "2", program, work, "5"});
    EXPECT_EQ(ran.status, 0) << work << ": " << ran.err;
    EXPECT_THAT(ran.out, MatchesRegex("\\{\"seconds\": [0-9.]+, \"mib\": -?[0-9.]+\\}\n"));
  }
}
