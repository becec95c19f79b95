#include "support/child_process.hpp"

#include <gmock/gmock.h>

using namespace tutti::test;

namespace {

const std::string dht = TUTTI_BIN_DIR "/tutti-dht";

TEST(dht, gives_each_key_to_one_of_the_ranks_that_race_for_it) {
  for (const char* transport : {"shm", "tcp"}) {
    const auto job = run({tutti_command, "run", "-n", "3", dht, "300"},
                         {.environment = {{"TUTTI_TRANSPORTS", transport}}});
    EXPECT_EQ(job.status, 0) << job.err;
    EXPECT_EQ(job.out, "300 of 900 inserts won; 900 of 1800 lookups found their key; 0 wrong\n");
  }
}

TEST(dht, runs_alone_and_refuses_a_bad_count) {
  EXPECT_EQ(run({dht, "1"}).out, "1 of 1 inserts won; 1 of 2 lookups found their key; 0 wrong\n");
  for (const char* count : {"0", "-1", "12x", "99999999999999999999999"})
    EXPECT_THAT(run({dht, count}).err, testing::StartsWith("Usage: "));
}

} // namespace
