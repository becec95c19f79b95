#include "support/checks.hpp"
#include "support/child_process.hpp"

namespace tutti::test {
namespace {

void expect_no_report(const char* transport) {
  SKIP_UNDER_SANITIZERS();
  if (run({"valgrind", "--version"}).status != 0)
    GTEST_SKIP() << "valgrind is not installed";
  const auto ended =
      child_process{{tutti_command, "run", "-n", "2", "valgrind", "--quiet", "--error-exitcode=9",
                     "--leak-check=full", FRESH_MEMORY_PROGRAM},
                    {.environment = {{"TUTTI_TRANSPORTS", transport}}}}
          .wait();
  EXPECT_EQ(ended.status, 0) << ended.out << ended.err;
}

TEST(valgrind, reports_nothing_of_a_correct_program_over_shared_memory) {
  expect_no_report("shm");
}

TEST(valgrind, reports_nothing_of_a_correct_program_over_tcp) {
  expect_no_report("tcp");
}

} // namespace
} // namespace tutti::test
