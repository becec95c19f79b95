// What the closing of a channel proves, over the transports that need no `rails`.

#include "support/lowered_limit.hpp"
#include "transports/pair_of_ends.hpp"
#include "transports/reset_connections.hpp"

#include <filesystem>
#include <fstream>
#include <thread>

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

/// A channel that has carried nothing, so that the fabric's library has yet to connect.
struct first_message : testing::TestWithParam<std::string>, pair_of_ends {
  first_message() : pair_of_ends(GetParam(), 1, state::open) {}

  static bool other_threads_sleep() {
    for (const auto& thread : std::filesystem::directory_iterator{"/proc/self/task"}) {
      std::string line;
      std::getline(std::ifstream{thread.path() / "stat"}, line);
      if (thread.path().filename() != std::to_string(::gettid()) && line.find(") S ") == line.npos)
        return false;
    }
    return true;
  }

  /// A thread of UCX's accepts its TCP connections, and closes the listener for good if that finds
  /// no descriptor. So the shortage begins only when that thread has finished.
  static lowered_limit without_descriptors() {
    while (GetParam() == "ucx" && !other_threads_sleep())
      std::this_thread::yield();
    return {RLIMIT_NOFILE, 0};
  }

  void send_without_descriptors(bool closes) {
    const auto none = without_descriptors();
    send({}, pattern(100, 1));
    for (int i = 0; i < 100; ++i)
      world.step();
    EXPECT_FALSE(near_log.closed) << near_log.cause;
    if (closes) {
      near.reset();
      near_transport.reset();
    }
  }
};

// Only a real library needs descriptors.
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(first_message);
INSTANTIATE_TEST_SUITE_P(, first_message, testing::ValuesIn(fabric_or({})),
                         [](const auto& each) { return each.param; });

TEST_P(first_message, waits_until_there_are_descriptors_again) {
  send_without_descriptors(false);
  ASSERT_TRUE(world.step_until([&] { return near_log.closed || !far_log.headers.empty(); }));
  if (GetParam() == "ucx" && near_log.closed && near->why_closed() == close_reason::broken)
    GTEST_SKIP() << "this UCX gives up its own TCP connection, as 1.22 does: " << near_log.cause;
  ASSERT_FALSE(near_log.closed) << near_log.cause;
  EXPECT_EQ(far_log.payloads.front(), pattern(100, 1));
}

TEST_P(first_message, that_found_no_descriptor_does_not_hinder_closing) {
  send_without_descriptors(true);
  EXPECT_TRUE(world.step_until([&] { return far_log.closed; }));
}

TEST_P(first_message, whose_handshake_finds_no_descriptor_arrives_or_fails_without_proof) {
  for (int steps = 0; steps < 4; ++steps) {
    pair_of_ends ends{GetParam(), 1, state::accepted};
    for (int i = 0; i < steps; ++i)
      ends.world.step();
    {
      const auto none = without_descriptors();
      ends.send({}, pattern(100, 1));
      for (int i = 0; i < 100; ++i)
        ends.world.step();
    }
    ASSERT_TRUE(ends.world.step_until(
        [&] { return ends.near_log.closed || !ends.far_log.headers.empty(); }));
    EXPECT_TRUE(!ends.near_log.closed || ends.near->why_closed() != close_reason::peer_gone);
  }
}

// A library may set its transport aside when the last peer goes, and need a descriptor for that.
TEST_P(first_message, may_be_given_up_while_there_is_no_descriptor) {
  const auto none = without_descriptors();
  send({}, pattern(100, 1));
  near->native()->abandon();
  ASSERT_TRUE(world.step_until([&] { return near_log.closed && far_log.closed; }));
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
