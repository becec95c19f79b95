// Credit follows demand. All of this runs with the default settings.

#include "support/sim_cluster.hpp"

#include <gmock/gmock.h>

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

std::vector<request<bytes>> post_sends(const communicator& from, int to, std::uint32_t count,
                                       std::size_t size) {
  std::vector<request<bytes>> sends;
  sends.reserve(count);
  for (std::uint32_t i = 0; i < count; ++i)
    sends.push_back(from.send(to, label, pattern(size, i)));
  return sends;
}

bool end_unreceived(sim_cluster& job, const std::vector<request<bytes>>& sends) {
  return job.run_until([&] { return sends.back().ended(); }, 1s) &&
         std::ranges::all_of(sends, [](const auto& each) { return each.ended(); });
}

void receive_all(sim_cluster& job, int at, int from, std::uint32_t count, std::size_t size) {
  for (std::uint32_t i = 0; i < count; ++i)
    ASSERT_EQ(job.finish(job[at].receive(from, label, bytes(size))).value().data, pattern(size, i));
}

TEST(a_loan, lets_two_ranks_send_20_MB_before_either_receives) {
  sim_cluster job{2};
  const std::array sends{post_sends(job[0], 1, 20'000, 1024), post_sends(job[1], 0, 20'000, 1024)};
  for (const auto& each : sends)
    EXPECT_TRUE(end_unreceived(job, each));
  receive_all(job, 1, 0, 20'000, 1024);
  receive_all(job, 0, 1, 20'000, 1024);
  EXPECT_LE(job.pool_counter(0, "slabs_in_use"), 1U);
}

TEST(a_loan, gives_a_sender_in_a_large_job_as_much) {
  sim_cluster job{64};
  const auto sends = post_sends(job[0], 32, 2'500, 8 << 10);
  EXPECT_TRUE(end_unreceived(job, sends));
  EXPECT_EQ(job.endpoint_counter(0, 32, "announced"), 0U);
  receive_all(job, 32, 0, 2'500, 8 << 10);
}

TEST(a_loan, comes_back_when_it_is_idle_and_goes_to_a_sender_that_was_refused) {
  sim_cluster job{3};
  const auto first = post_sends(job[0], 2, 3'000, 8 << 10);
  EXPECT_TRUE(end_unreceived(job, first));
  // The share of the second sender ends well before this, for requests to send too.
  const auto second = post_sends(job[1], 2, 20'000, 64);
  EXPECT_FALSE(end_unreceived(job, second));
  receive_all(job, 2, 0, 3'000, 8 << 10);
  EXPECT_TRUE(job.run_until([&] { return second.back().ended(); }, 2s));
  receive_all(job, 2, 1, 20'000, 64);
}

TEST(a_loan, stays_within_the_pool_and_a_send_beyond_it_says_why_it_waits) {
  sim_cluster job{2};
  std::vector<std::string> warnings;
  job.node(0).on_warning([&](const std::string& line) { warnings.push_back(line); });
  const auto sends = post_sends(job[0], 1, 4'500, 8 << 10);
  job.pass(4s);
  EXPECT_FALSE(sends.back().ended());
  EXPECT_LT(job.pool_counter(1, "unexpected_bytes"), 32U << 20);
  EXPECT_TRUE(warnings.empty());
  job.pass(10s);
  EXPECT_THAT(warnings, testing::ElementsAre(testing::HasSubstr("rank 1 has no room")));
  receive_all(job, 1, 0, 4'500, 8 << 10);
  job.node(0).on_warning({});
}

} // namespace
} // namespace tutti::test
