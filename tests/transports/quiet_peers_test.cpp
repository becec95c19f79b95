// What a process pays for peers on its host that have nothing to say.

#include "runtime/base/waiting.hpp"
#include "transports/rig.hpp"
#include "transports/ring/ring.hpp"

#include <gmock/gmock.h>

#include <fstream>

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

struct quiet_peers : testing::Test {
  static constexpr std::size_t count = 40;

  quiet_peers() {
    server->on_accept([this](std::unique_ptr<channel> chan) {
      chan->deliver_to(&heard[accepted.size()]);
      accepted.push_back(std::move(chan));
    });
    for (std::size_t i = 0; i < count; ++i) {
      callers.push_back(client->dial(client->routes(server->address(), true).at(0)).value());
      EXPECT_TRUE(world.step_until([&] { return accepted.size() > i; }));
    }
    world.step();
    // Each round leaves the channels unpolled, and passes the ready set to some more of them.
    for (std::size_t round = 0; round < count; ++round) {
      for (const auto& each : callers)
        each->send_short({}, {});
      world.step();
      world.step();
      fall_quiet();
    }
  }

  void fall_quiet() {
    for (int i = 0; i < 1000; ++i)
      server_loop.step();
    world.step();
    world.step();
  }

  bool doorbell_has_rung() const { return becomes_ready(server_loop.descriptor(), POLLIN, {}); }

  static long shared_kib() {
    std::ifstream status{"/proc/self/status"};
    for (std::string key; status >> key && key != "RssShmem:";) {
    }
    long kib = -1;
    status >> kib;
    return kib;
  }

  rig world;
  poller& server_loop = world.add_poller();
  poller& client_loop = world.add_poller();
  std::unique_ptr<transport> server = world.open("shm", server_loop, 0);
  std::unique_ptr<transport> client = world.open("shm", client_loop, 1);
  std::array<recorder, count> heard;
  std::vector<std::unique_ptr<channel>> accepted;
  std::vector<std::unique_ptr<channel>> callers;
};

TEST_F(quiet_peers, reach_a_process_that_is_awake_without_a_system_call) {
  for (std::size_t i = 0; i < count; ++i) {
    const auto before = heard[i].headers.size();
    ASSERT_EQ(callers[i]->send_short({}, {}), send_status::done);
    client_loop.step();
    EXPECT_FALSE(doorbell_has_rung()) << i;
    server_loop.step();
    EXPECT_EQ(heard[i].headers.size(), before + 1) << i;
  }
}

TEST_F(quiet_peers, wake_a_process_that_sleeps) {
  for (std::size_t i = 0; i < count; ++i) {
    const auto before = heard[i].headers.size();
    ASSERT_TRUE(server_loop.arm());
    callers[i]->send_short({}, {});
    client_loop.step();
    EXPECT_TRUE(doorbell_has_rung()) << i;
    server_loop.disarm();
    world.step();
    EXPECT_EQ(heard[i].headers.size(), before + 1) << i;
    fall_quiet();
  }
}

TEST_F(quiet_peers, keep_a_process_from_sleeping_once_they_have_written) {
  callers.back()->send_short({}, {});
  client_loop.step();
  EXPECT_FALSE(server_loop.arm());
}

TEST_F(quiet_peers, give_the_memory_of_their_rings_back_and_can_use_it_again) {
  const auto send_on_all = [&](std::size_t seed) {
    for (std::size_t i = 0; i < count; ++i) {
      heard[i].payloads.clear();
      for (int frame = 0; frame < 10; ++frame)
        ASSERT_EQ(callers[i]->send_short({}, pattern(8000, seed)), send_status::done);
      ASSERT_TRUE(world.step_until([&] { return heard[i].payloads.size() == 10; }));
      EXPECT_THAT(heard[i].payloads, testing::Each(pattern(8000, seed)));
    }
  };
  const long before = shared_kib();
  send_on_all(1);
  const long used = shared_kib() - before;
  EXPECT_GT(used, 3000);
  for (int i = 0; i < 4; ++i)
    world.step(400ms);
  EXPECT_LT(shared_kib() - before, used / 4);
  send_on_all(2);
}

TEST_F(quiet_peers, that_begin_to_talk_find_most_pages_of_their_ring_made) {
  constexpr std::size_t size = 1000;
  const auto payload = pattern(size, 1);
  std::size_t with_new_pages = 0;
  const long before = shared_kib();
  for (std::size_t sent = size; sent < ring::bulk_size; sent += size) {
    const long held = shared_kib();
    ASSERT_EQ(callers[0]->send_short({}, payload), send_status::done);
    with_new_pages += shared_kib() > held ? 1 : 0;
    // Both ends map each page, and count it.
    EXPECT_LT((shared_kib() - before) << 10, 2 * (2 * sent + 4 * page_size()));
    world.step();
  }
  EXPECT_LE(with_new_pages, 8);
}

} // namespace
} // namespace tutti::test
