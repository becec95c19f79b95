#include "support/child_process.hpp"

#include <gmock/gmock.h>

#include <fstream>

using namespace tutti::test;

namespace {

const std::string hello = TUTTI_BIN_DIR "/tutti-hello";

std::string source_file(const std::string& path) {
  std::ifstream in{TUTTI_SOURCE_DIR "/" + path};
  return {std::istreambuf_iterator<char>{in}, {}};
}

TEST(hello, is_the_program_in_the_readme) {
  EXPECT_THAT(source_file("README.md"),
              testing::HasSubstr("```cpp\n" + source_file("apps/examples/hello.cpp") + "```"));
}

TEST(hello, runs_on_three_ranks_and_alone) {
  const auto job = run({tutti_command, "run", "-n", "3", hello});
  EXPECT_EQ(job.status, 0) << job.err;
  EXPECT_THAT(lines_of(job.out),
              testing::UnorderedElementsAre("0 heard from 2, sum 3", "1 heard from 0, sum 3",
                                            "2 heard from 1, sum 3"));
  EXPECT_EQ(run({hello}).out, "0 heard from 0, sum 0\n");
}

} // namespace
