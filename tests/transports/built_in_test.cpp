// What only TCP, shared memory or the simulated network does.

#include "transports/interface/direct_path.hpp"
#include "transports/pair_of_ends.hpp"
#include "transports/ring/ring.hpp"

#include <poll.h>

namespace tutti::test {
namespace {

using tcp = testing::TestWithParam<std::string>;
INSTANTIATE_TEST_SUITE_P(, tcp, testing::Values("tcp", "tls"),
                         [](const auto& each) { return each.param; });

TEST_P(tcp, a_lone_frame_leaves_at_once_and_a_burst_waits_for_the_step) {
  pair_of_ends ends{GetParam()};
  EXPECT_EQ(ends.near->send_short({}, {}), send_status::done);
  for (int i = 0; i < 9; ++i)
    EXPECT_EQ(ends.near->send_short({}, {}), send_status::posted);
  ASSERT_TRUE(ends.receive(10));
  EXPECT_EQ(ends.near_log.sent, 9U);
  ends.world.step();
  EXPECT_EQ(ends.near->send_short({}, {}), send_status::done);
}

// Only the sender's steps could end the run, and it takes none after its last frame.
TEST_P(tcp, the_last_frames_of_a_run_come_although_their_sender_does_nothing_more) {
  pair_of_ends ends{GetParam()};
  // Traffic both ways makes the reader's kernel delay its acknowledgements, for 40 ms or more.
  for (std::size_t i = 1; i <= 40; ++i) {
    ends.near->send_short({}, {});
    ASSERT_TRUE(ends.receive(i));
    ends.far->send_short({}, {});
    ASSERT_TRUE(ends.world.step_until([&] { return ends.near_log.headers.size() == i; }));
  }
  for (std::uint64_t i = 0; i < 50; ++i)
    if (ends.near->send_short({.word = i}, {}) == send_status::posted)
      ends.near_transport->poll();
  for (int polls = 0; polls < 200 && ends.far_log.headers.size() < 90; ++polls) {
    ends.world.advance(std::chrono::microseconds{10});
    ends.far_loop.check_events_soon();
    ends.far_loop.step();
  }
  ASSERT_EQ(ends.far_log.headers.size(), 90U);
  EXPECT_EQ(ends.far_log.headers.back().word, 49U);
}

TEST(shm, quiet_channels_stop_being_polled_and_come_back_when_rung) {
  pair_of_ends ends{"shm"};
  std::vector<std::unique_ptr<channel>> others;
  ends.far_transport->on_accept(
      [&](std::unique_ptr<channel> chan) { others.push_back(std::move(chan)); });
  const auto route = ends.near_transport->routes(ends.far_transport->address(), true).at(0);
  for (int i = 0; i < 8; ++i)
    others.push_back(ends.near_transport->dial(route).value());
  ASSERT_TRUE(ends.world.step_until([&] { return others.size() == 16; }));
  ends.world.step();
  for (int i = 0; i < 100'000; ++i)
    ends.far_transport->poll();
  ends.near->send_short({}, {});
  ends.near_loop.settle(false);
  EXPECT_FALSE(ends.far_transport->poll());
  EXPECT_TRUE(ends.receive(1));
}

TEST(shm, a_sender_hears_of_room_that_was_made_before_its_next_step) {
  pair_of_ends ends{"shm"};
  std::size_t taken = 0;
  while (ends.near->send_short({}, {}) == send_status::done)
    ++taken;
  while (ends.far_log.headers.size() < taken)
    ends.far_loop.step();
  EXPECT_TRUE(ends.world.step_until([&] { return ends.near_log.room; }));
}

// A peer that falls asleep during a send is rung at the sender's next step, or when that sleeps.
TEST(shm, a_sender_looks_once_more_for_a_sleeper_after_a_frame) {
  for (const bool sleeps : {false, true}) {
    pair_of_ends ends{"shm"};
    pollfd wake{.fd = ends.far_loop.descriptor(), .events = POLLIN};
    ends.near->send_short({}, {});
    EXPECT_FALSE(ends.far_transport->arm());
    EXPECT_EQ(::poll(&wake, 1, 0), 0);
    sleeps ? ends.near_transport->arm() : ends.near_transport->poll();
    EXPECT_EQ(::poll(&wake, 1, 0), 1);
  }
}

TEST(shm, a_lone_frame_in_the_reply_slot_keeps_its_reader_awake_and_comes_before_the_end) {
  pair_of_ends ends{"shm"};
  ends.send({}, {});
  ASSERT_TRUE(ends.receive(1));
  ends.far->send_short({.tag = 1}, {});
  EXPECT_FALSE(ends.near_transport->arm());
  ends.far.reset();
  ASSERT_TRUE(ends.world.step_until([&] { return ends.near_log.closed; }));
  EXPECT_EQ(ends.near_log.headers.size(), 1U);
}

TEST(shm, frames_keep_their_order_as_turns_and_exchanges_alternate) {
  pair_of_ends ends{"shm"};
  std::mt19937 random{1};
  std::array<std::uint64_t, 2> sent{};
  for (int round = 0; round < 5000; ++round) {
    const std::size_t side = random() % 2;
    for (auto burst = random() % 3; burst > 0; --burst)
      if ((side == 0 ? ends.near : ends.far)->send_short({.tag = sent[side]}, {}) ==
          send_status::done)
        ++sent[side];
    (random() % 2 == 0 ? ends.near_loop : ends.far_loop).step();
  }
  for (const auto& [log, count] : {std::pair{&ends.far_log, sent[0]}, {&ends.near_log, sent[1]}}) {
    const auto& headers = log->headers;
    ASSERT_TRUE(ends.world.step_until([&, all = count] { return headers.size() >= all; }));
    for (std::size_t i = 0; i < headers.size(); ++i)
      ASSERT_EQ(headers[i].tag, i);
  }
}

TEST(a_ring, tells_turns_from_frames_that_cross) {
  const auto rings = std::make_unique<std::array<ring, 2>>();
  std::array writers{ring_writer{(*rings)[0]}, ring_writer{(*rings)[1]}};
  std::array readers{ring_reader{(*rings)[1]}, ring_reader{(*rings)[0]}};
  const auto send = [&](int side) {
    writers[side].write_short({}, {});
    writers[side].end_burst();
  };
  const auto gets_turn = [&](int side) {
    EXPECT_TRUE(readers[side].read([](frame&&) {}));
    readers[side].return_credit();
    writers[side].note_arrival(readers[side].taken(), readers[side].seen());
    return writers[side].has_turn();
  };
  for (int round = 0; round < 300; ++round) {
    send(0);
    EXPECT_TRUE(gets_turn(1));
    send(1);
    EXPECT_TRUE(gets_turn(0));
    send(0);
    send(1);
    EXPECT_FALSE(gets_turn(0));
    EXPECT_FALSE(gets_turn(1));
  }
}

TEST(shm, a_cursor_gives_each_chunk_to_one_side_and_nothing_to_a_stale_claim) {
  claim_cursor cursor{};
  cursor.open(5, {0, 3});
  EXPECT_TRUE(cursor.claim_back(4, 1).empty());
  EXPECT_EQ(cursor.claim_back(5, 1).first, 2U);
  const auto rest = cursor.claim_front(5, claim_cursor::max_chunks);
  EXPECT_EQ(std::pair(rest.first, rest.last), std::pair(0U, 2U));
  EXPECT_TRUE(cursor.claim_back(5, 1).empty());
}

TEST(sim, one_seed_gives_one_history) {
  const auto history = [](std::uint64_t seed) {
    pair_of_ends ends{"sim", seed};
    std::vector<std::size_t> arrivals;
    for (int i = 0; i < 200; ++i, ends.world.step()) {
      ends.try_send({}, {});
      arrivals.push_back(ends.far_log.headers.size());
    }
    return arrivals;
  };
  EXPECT_EQ(history(1), history(1));
  EXPECT_NE(history(1), history(2));
}

TEST(sim, a_cut_holds_frames_back_until_it_heals) {
  pair_of_ends ends{"sim"};
  ends.world.network().cut(process_id{0}, process_id{1});
  ends.send({}, {});
  ends.world.step(std::chrono::seconds{1});
  EXPECT_TRUE(ends.far_log.headers.empty());
  ends.world.network().heal(process_id{1}, process_id{0});
  EXPECT_TRUE(ends.receive(1));
}

} // namespace
} // namespace tutti::test
