// Real processes, whose connections are reset or whose descriptors are in short supply.

#include "system/job.hpp"
#include "transports/reset_connections.hpp"

#include <deque>

#include <unistd.h>

namespace tutti::test {
namespace {

struct reset_processes : testing::TestWithParam<bool> {};

TEST_P(reset_processes, lose_and_double_no_message_of_any_size) {
  const job plan{3, {{"TUTTI_TRANSPORTS", "tcp"}, {"TUTTI_TLS", GetParam() ? "true" : "false"}}};
  run_ranks(plan, [](node&, const communicator& world) {
    constexpr std::array<std::size_t, 6> sizes{1'500'000, 8, 40'000, 700, 200'000, 0};
    const bytes stock = pattern(2'000'000, 1);
    const int self = world.rank().value();
    int resets = 0;
    for (std::size_t round = 0; round < 30; ++round) {
      const auto part = [&](std::size_t i) {
        return std::span{stock}.subspan(round * sizes.size() + i, sizes[i]);
      };
      std::deque<bytes> rooms;
      std::vector<request<status>> receives;
      std::vector<request<void>> sends;
      for (std::size_t i = 0; i < sizes.size(); ++i) {
        receives.push_back(world.receive((self + 2) % 3, label, rooms.emplace_back(sizes[i])));
        sends.push_back(world.send((self + 1) % 3, label, part(i)));
      }
      // Small messages pass large ones, so those are under way when this one has come.
      for (const std::size_t i : {1, 3, 5, 2, 4, 0}) {
        ASSERT_OK(receives[i].wait());
        ASSERT_TRUE(same(rooms[i], part(i)));
        if (i == (round + self) % sizes.size())
          resets += reset_own_connections();
      }
      ASSERT_OK(wait_all(sends));
    }
    EXPECT_GT(resets, 5);
    ASSERT_OK(world.barrier().wait());
    reset_own_connections();
  });
}

INSTANTIATE_TEST_SUITE_P(, reset_processes, testing::Bool(),
                         [](const auto& each) { return each.param ? "tls" : "plain"; });

// The limit on descriptors also bounds those that all of a user's processes have in flight.
TEST(an_ordinary_user, gets_shared_memory_for_all_pairs_with_few_descriptors_in_flight) {
  SKIP_UNDER_SANITIZERS();
  job plan{.ranks = 20, .around_rank = {"prlimit", "--nofile=64:64"}};
  if (::geteuid() == 0)
    plan.around_rank.insert(plan.around_rank.end(),
                            {"setpriv", "--bounding-set=-sys_admin,-sys_resource"});
  run_ranks(plan, [](node& self, const communicator& world) {
    ASSERT_OK(world.barrier().wait());
    const int ranks = static_cast<int>(world.size());
    std::vector<request<void>> sends;
    const bytes word(8);
    sends.reserve(ranks);
    for (int peer = 0; peer < ranks; ++peer)
      sends.push_back(world.send(peer, label, std::span{word}));
    for (int peer = 0; peer < ranks; ++peer) {
      ASSERT_OK(world.receive(peer, label, bytes(8)).wait());
      if (world.rank() != peer) {
        EXPECT_EQ(endpoint_state(self, peer, "transport"), "shm");
      }
    }
    EXPECT_OK(wait_all(sends));
    EXPECT_OK(world.barrier().wait());
  });
}

} // namespace
} // namespace tutti::test
