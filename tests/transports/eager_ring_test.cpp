// The mock lands the bytes of a write a few at a time, and in any order.

#include "transports/pair_of_ends.hpp"

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

struct eager_rings : testing::Test, pair_of_ends {
  eager_rings() : pair_of_ends("mock") {}

  mock_fabric::adapter& far_adapter() { return *world.mock().adapters.at(2); }

  /// Sends small frames one at a time, and returns how many came through the port.
  int talk(int count) {
    const int before = far_adapter().messages;
    for (int i = 0; i < count; ++i) {
      const auto number = far_log.headers.size();
      send({.word = number}, pattern(number % 41, number));
      EXPECT_TRUE(receive(number + 1));
      EXPECT_TRUE(same(far_log.payloads.back(), pattern(number % 41, number)));
    }
    return far_adapter().messages - before;
  }

  void let_the_far_end_sleep() {
    ASSERT_TRUE(world.step_until([&] { return far_loop.arm(); }));
    far_loop.disarm();
  }

  void dial_again() {
    near_log = {};
    far_log = {};
    far = nullptr;
    near =
        near_transport->dial(near_transport->routes(far_transport->address(), true).at(0)).value();
    near->deliver_to(&near_log);
    ASSERT_TRUE(world.step_until([&] { return far != nullptr && near->rails() != 0; }));
  }
};

TEST_F(eager_rings, carry_the_small_frames_of_a_busy_pair) {
  talk(100);
  EXPECT_LT(talk(400), 100) << "the mock refuses one write in eight";
}

TEST_F(eager_rings, keep_the_order_with_frames_that_go_through_the_port) {
  talk(100);
  far_log = {};
  std::mt19937 dice{1};
  std::vector<bytes> sent;
  for (std::uint64_t i = 0; i < 3000; ++i) {
    // Some are all zeros, as is a slot in which nothing has landed.
    const std::size_t size = dice() % 4 == 0 ? dice() % 1000 : dice() % 60;
    send({}, sent.emplace_back(i % 5 == 0 ? bytes(size) : pattern(size, i)));
    if (dice() % 3 == 0)
      world.step();
  }
  ASSERT_TRUE(receive(sent.size()));
  EXPECT_EQ(far_log.payloads, sent);
}

TEST_F(eager_rings, leave_a_leased_frame_in_place) {
  talk(100);
  far_log.keep_leases = true;
  talk(1);
  for (int i = 0; i < 200; ++i, world.step())
    try_send({}, pattern(40, 7));
  EXPECT_TRUE(same(far_log.leases.at(0).payload(), pattern(100 % 41, 100)));
  far_log.leases.clear();
}

TEST_F(eager_rings, are_not_made_for_a_receiver_that_sleeps_between_frames) {
  for (int i = 0; i < 100; ++i) {
    talk(1);
    let_the_far_end_sleep();
  }
  EXPECT_EQ(far_adapter().allocations, 0);
}

TEST_F(eager_rings, give_way_to_the_port_while_their_receiver_sleeps) {
  talk(100);
  let_the_far_end_sleep();
  for (int i = 0; i < 10; ++i)
    world.step();
  EXPECT_EQ(talk(10), 10);
  talk(50);
  EXPECT_LT(talk(100), 50);
}

TEST_F(eager_rings, are_looked_at_soon_after_a_write_that_crosses_the_sleep) {
  talk(100);
  world.mock().holds_writes = true;
  for (int before = -1; std::exchange(before, far_adapter().messages) != far_adapter().messages;)
    send({}, {});
  let_the_far_end_sleep();
  EXPECT_LE(far_loop.next_timer() - far_loop.now(), 1ms);
  const auto heard = far_log.headers.size();
  world.mock().holds_writes = false;
  EXPECT_TRUE(receive(heard + 1));
}

TEST_F(eager_rings, serve_the_next_channel_between_the_same_processes) {
  talk(100);
  near = nullptr;
  ASSERT_TRUE(world.step_until([&] { return far_log.closed; }));
  dial_again();
  talk(100);
  EXPECT_LT(talk(100), 50);
  EXPECT_EQ(far_adapter().allocations, 1);
}

TEST_F(eager_rings, lose_nothing_after_only_one_end_has_dropped_its_ring) {
  talk(100);
  near = nullptr;
  ASSERT_TRUE(world.step_until([&] { return far_log.closed; }));
  far_adapter().queue.emplace_back(nullptr, [&] {
    return fabric::event{.kind = fabric::event::type::peer_failed, .who = far_adapter().last_peer};
  });
  world.step();
  dial_again();
  talk(200);
  EXPECT_EQ(far_adapter().allocations, 2);
}

} // namespace
} // namespace tutti::test
