// What the closing of a channel proves, over the transports that need no `rails`.

#include "transports/pair_of_ends.hpp"
#include "transports/reset_connections.hpp"

namespace tutti::test {
namespace {

struct closing : testing::TestWithParam<std::string>, pair_of_ends {
  closing() : pair_of_ends(GetParam()) {}
};

INSTANTIATE_TEST_SUITE_P(, closing, testing::ValuesIn(fabric_or({"shm", "mock"})),
                         [](const auto& each) { return each.param; });

TEST_P(closing, on_purpose_is_proof) {
  near.reset();
  ASSERT_TRUE(world.step_until([&] { return far_log.closed; }));
  EXPECT_EQ(far->why_closed(), close_reason::peer_gone);
}

TEST_P(closing, after_an_abort_proves_nothing) {
  near->abort();
  near.reset();
  ASSERT_TRUE(world.step_until([&] { return far_log.closed; }));
  EXPECT_EQ(far->why_closed(), close_reason::broken);
}

TEST(a_fabric, that_fails_is_no_proof_at_either_end) {
  pair_of_ends ends{"mock"};
  ends.world.mock().adapters.at(0)->failing = true;
  ends.send({}, pattern(1000, 1));
  ASSERT_TRUE(ends.world.step_until([&] { return ends.near_log.closed && ends.far_log.closed; }));
  EXPECT_EQ(ends.near->why_closed(), close_reason::broken);
  EXPECT_EQ(ends.far->why_closed(), close_reason::broken);
}

TEST(a_fabric, gets_a_new_control_socket_after_each_reset) {
  pair_of_ends ends{"mock"};
  std::vector<std::unique_ptr<channel>> replacements;
  ends.far_transport->on_accept([&](auto chan) { replacements.push_back(std::move(chan)); });
  for (std::size_t round = 1; round <= 3; ++round) {
    ASSERT_GT(reset_own_connections(), 0);
    ends.send({}, pattern(100, 1));
    ASSERT_TRUE(ends.receive(round));
    ASSERT_TRUE(ends.world.step_until([&] { return replacements.size() >= round; }));
    for (int i = 0; i < 100; ++i)
      ends.world.step();
  }
  ends.world.step(std::chrono::minutes{1});
  ends.world.step(std::chrono::minutes{1});
  ASSERT_FALSE(ends.near_log.closed || ends.far_log.closed);
  ends.near.reset();
  ASSERT_TRUE(ends.world.step_until([&] { return ends.far_log.closed; }));
  EXPECT_EQ(ends.far->why_closed(), close_reason::peer_gone);
}

} // namespace
} // namespace tutti::test
