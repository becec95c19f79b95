#include <tutti/testing/cluster.hpp>

#include <gmock/gmock.h>

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

TEST(abstaining, is_heard_by_those_who_ask_and_can_be_taken_back) {
  testing::cluster job{3, 1};
  const auto gone_within_a_second = [&](source_filter who) {
    return job.world(0).until_gone(who, within(1s)).wait().has_value();
  };
  EXPECT_FALSE(gone_within_a_second(1));
  auto abstention = job.world(1).abstain();
  EXPECT_TRUE(gone_within_a_second(1));
  EXPECT_FALSE(gone_within_a_second(any_source));
  EXPECT_FALSE(job.world(0).dead_ranks(1, within(1s)).wait());
  job.kill(2);
  EXPECT_THAT(job.world(0).dead_ranks(1).wait().value(), ::testing::ElementsAre(2));
  EXPECT_TRUE(gone_within_a_second(any_source));
  abstention = {};
  job.run_for(1s);
  EXPECT_FALSE(gone_within_a_second(any_source));
}

} // namespace
} // namespace tutti::test
