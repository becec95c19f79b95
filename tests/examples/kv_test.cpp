#include "examples/killable_job.hpp"

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <numeric>
#include <sstream>

#include <sys/stat.h>
#include <unistd.h>

using namespace tutti::test;

namespace {

outcome run_store(int ranks, std::string input) {
  const std::string program = TUTTI_BIN_DIR "/tutti-kv";
  return run({tutti_command, "run", "-n", std::to_string(ranks), program},
             {.input = std::move(input)});
}

TEST(kv, stores_replaces_and_deletes_on_any_number_of_ranks) {
  const std::string commands =
      "put a one\r\nput b two words\n\nput a three\nget a\nget b\ndelete b\ndelete b\nget b";
  for (const int ranks : {1, 3}) {
    const auto ran = run_store(ranks, commands);
    EXPECT_EQ(ran.status, 0) << ran.err;
    EXPECT_EQ(ran.out, "stored\nstored\nstored\nthree\ntwo words\ndeleted\nnot found\nnot found\n");
  }
}

TEST(kv, spreads_keys_over_the_shards_of_all_ranks) {
  std::string input;
  for (int i = 0; i < 600; ++i)
    input += "put key" + std::to_string(i) + " x\n";
  const auto ran = run_store(3, input + "count\n");
  ASSERT_EQ(ran.status, 0) << ran.err;
  std::istringstream counts{ran.out.substr(ran.out.rfind(':') + 1)};
  const std::vector<int> each{std::istream_iterator<int>{counts}, {}};
  EXPECT_THAT(each, testing::AllOf(testing::SizeIs(6), testing::Each(testing::Gt(60))));
}

/// A store of five ranks, which all read one pipe.
class killable_store {
public:
  ~killable_store() { std::filesystem::remove(path_); }

  /// The line that answers it.
  std::string ask(const std::string& command) {
    commands_ << command << std::endl;
    return job_.process.wait_for_line().value_or("no answer");
  }

  void kill(int rank) const { job_.kill(rank); }

  outcome end() {
    commands_.close();
    return job_.process.wait();
  }

private:
  std::string path_ = testing::TempDir() + "kv-" + std::to_string(::getpid());
  int made_ = ::mkfifo(path_.c_str(), 0600);
  killable_job job_{5, {TUTTI_BIN_DIR "/tutti-kv"}, path_};
  std::ofstream commands_{path_};
};

TEST(kv, loses_no_key_when_a_rank_is_killed_and_then_the_one_that_reads) {
  killable_store store;
  constexpr int keys = 40;
  for (int i = 0; i < keys; ++i)
    ASSERT_EQ(store.ask("put k" + std::to_string(i) + " v" + std::to_string(i)), "stored");
  for (const auto& [victim, shards_left] : {std::pair{2, 8U}, std::pair{0, 6U}}) {
    store.kill(victim);
    const auto said = store.ask("count");
    std::istringstream counts{said.substr(said.rfind(':') + 1)};
    const std::vector<int> each{std::istream_iterator<int>{counts}, {}};
    EXPECT_EQ(each.size(), shards_left) << said;
    EXPECT_EQ(std::accumulate(each.begin(), each.end(), 0), 2 * keys) << "two copies of each";
    for (int i = 0; i < keys; ++i)
      ASSERT_EQ(store.ask("get k" + std::to_string(i)), "v" + std::to_string(i));
  }
  const auto ran = store.end();
  EXPECT_EQ(ran.status, 128 + SIGKILL);
  EXPECT_THAT(ran.err, testing::Not(testing::HasSubstr("tutti-kv")));
}

TEST(kv, names_a_bad_command_and_goes_on) {
  const auto ran = run_store(2, "put a\nput a 1\n");
  EXPECT_EQ(ran.status, 1);
  EXPECT_EQ(ran.out, "stored\n");
  EXPECT_THAT(ran.err, testing::HasSubstr("put a: the commands are"));
}

} // namespace
