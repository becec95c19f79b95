#include "support/child_process.hpp"

#include <gmock/gmock.h>

#include <sstream>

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

TEST(kv, names_a_bad_command_and_goes_on) {
  const auto ran = run_store(2, "put a\nput a 1\n");
  EXPECT_EQ(ran.status, 1);
  EXPECT_EQ(ran.out, "stored\n");
  EXPECT_THAT(ran.err, testing::HasSubstr("put a: the commands are"));
}

} // namespace
