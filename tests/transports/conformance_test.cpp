// What every transport must do. A new one joins by adding its name at the end.

#include "transports/interface/direct_path.hpp"
#include "transports/pair_of_ends.hpp"

#include <random>

#include <poll.h>

namespace tutti::test {
namespace {

struct conformance : testing::TestWithParam<std::string>, pair_of_ends {
  conformance() : pair_of_ends(GetParam()) {}
};

TEST_P(conformance, publishes_limits_that_the_protocols_can_live_with) {
  const auto& limits = near->limits();
  EXPECT_EQ(limits.transport, GetParam() == "tls" ? "tcp" : GetParam());
  EXPECT_GE(limits.max_short, least_max_short);
  EXPECT_GE(limits.max_packed, least_max_packed);
  EXPECT_LE(limits.fragment, limits.max_packed);
  EXPECT_LE(near_transport->address().size(), 160U);
}

TEST_P(conformance, delivers_every_size_whole_and_in_order) {
  std::mt19937 random{7};
  const auto largest = near->limits().max_packed;
  std::vector<std::size_t> sizes{0, 1, 31, 32, 33, 64, 65, largest - 1, largest, largest};
  while (sizes.size() < 2000)
    sizes.push_back(random() % (largest + 1) >> random() % 12);
  for (std::size_t i = 0; i < sizes.size(); ++i)
    send({.kind = 9, .traffic = 2, .context = 77, .tag = i, .word = ~i}, pattern(sizes[i], i));
  ASSERT_TRUE(receive(sizes.size()));
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const auto& header = far_log.headers[i];
    ASSERT_EQ(std::tuple(header.kind, header.traffic, header.context, header.tag, header.word),
              std::tuple(9, 2, 77U, i, ~i));
    ASSERT_TRUE(same(far_log.payloads[i], pattern(sizes[i], i))) << "frame " << i;
  }
  EXPECT_TRUE(world.step_until([&] { return near_log.sent == near->posted(); }));
}

TEST_P(conformance, carries_frames_back_to_the_dialer) {
  far->send_short({.tag = 5}, pattern(8, 5));
  ASSERT_TRUE(world.step_until([&] { return !near_log.payloads.empty(); }));
  EXPECT_EQ(near_log.payloads[0], pattern(8, 5));
}

TEST_P(conformance, keeps_the_order_of_a_conversation) {
  std::mt19937_64 random{7};
  const std::array channels{near.get(), far.get()};
  const std::array logs{&far_log, &near_log};
  std::array<std::vector<bytes>, 2> sent;
  for (std::uint64_t turn = 0; turn < 1000; ++turn) {
    const auto side = random() % 2;
    const auto payload = pattern(random() % (least_max_short + 1), turn);
    const auto status = random() % 4 != 0
                            ? channels[side]->send_short({}, payload)
                            : channels[side]->send_packed({}, payload.size(), copy_of(payload));
    if (status != send_status::no_resource)
      sent[side].push_back(payload);
    if (random() % 2 == 0)
      (random() % 2 == 0 ? near_loop : far_loop).step();
  }
  for (const int side : {0, 1}) {
    EXPECT_TRUE(world.step_until([&] { return logs[side]->payloads.size() >= sent[side].size(); }));
    EXPECT_TRUE(logs[side]->payloads == sent[side]) << "from side " << side;
  }
}

TEST_P(conformance, refuses_rather_than_blocks_and_says_when_there_is_room) {
  const auto payload = pattern(10'000, 1);
  std::size_t taken = 0;
  while (try_send({.tag = taken}, payload) != send_status::no_resource)
    ASSERT_LT(++taken, 10'000U);
  EXPECT_TRUE(world.step_until([&] { return near_log.room; }));
  send({.tag = taken}, payload);
  ASSERT_TRUE(receive(taken + 1));
  EXPECT_EQ(far_log.headers.back().tag, taken);
}

TEST_P(conformance, one_poll_brings_a_bounded_batch) {
  for (std::uint64_t i = 0; i < 200; ++i)
    try_send({}, {});
  std::size_t before = 0;
  for (int i = 0; i < 100; ++i, before = far_log.headers.size()) {
    world.step(std::chrono::milliseconds{1});
    EXPECT_LE(far_log.headers.size() - before, std::size_t{frames_per_poll});
  }
  EXPECT_GT(before, 0U);
}

TEST_P(conformance, a_lease_keeps_its_bytes_while_more_is_sent) {
  far_log.keep_leases = true;
  send({}, pattern(1000, 0));
  ASSERT_TRUE(receive(1));
  far_log.keep_leases = false;
  std::size_t taken = 1;
  for (std::uint64_t i = 1; i < 400; ++i, world.step())
    taken += try_send({}, pattern(4000, i)) != send_status::no_resource ? 1 : 0;
  EXPECT_TRUE(same(far_log.leases.front().payload(), pattern(1000, 0)));
  far_log.leases.clear();
  EXPECT_TRUE(receive(taken));
}

TEST_P(conformance, a_lease_keeps_its_bytes_while_it_is_answered) {
  near_log.keep_leases = true;
  far->send_short({}, pattern(8, 1));
  ASSERT_TRUE(world.step_until([&] { return !near_log.leases.empty(); }));
  near->send_short({}, pattern(8, 2));
  ASSERT_TRUE(receive(1));
  EXPECT_TRUE(same(near_log.leases.front().payload(), pattern(8, 1)));
  near_log.leases.clear();
}

TEST_P(conformance, tells_of_the_end_once_and_after_the_last_frame) {
  for (std::uint64_t i = 0; i < 100; ++i)
    send({.tag = i}, pattern(100, i));
  ASSERT_TRUE(world.step_until([&] { return near_log.sent == near->posted(); }));
  near.reset();
  ASSERT_TRUE(world.step_until([&] { return far_log.closed; }));
  EXPECT_EQ(far_log.headers.size(), 100U);
  EXPECT_EQ(far->send_short({}, {}), send_status::failed);
  world.step();
}

TEST_P(conformance, a_dial_to_nobody_fails) {
  const auto route = near_transport->routes(far_transport->address(), true).at(0);
  far.reset();
  far_transport.reset();
  auto chan = near_transport->dial(route);
  recorder log;
  if (chan)
    (*chan)->deliver_to(&log);
  EXPECT_TRUE(world.step_until([&] { return !chan || log.closed; }));
}

TEST_P(conformance, an_armed_poller_is_woken_by_a_frame_and_not_before) {
  if (GetParam() == "sim") {
    EXPECT_FALSE(far_loop.arm()) << "it has no descriptor, so it must never let the poller sleep";
    return;
  }
  if (GetParam() == "mock" || std::getenv("TEST_FABRIC_HAS_NO_DESCRIPTOR") != nullptr) {
    for (int i = 0; i < 3; ++i, world.step(std::chrono::milliseconds{1}))
      EXPECT_LE(far_loop.next_timer(), far_loop.now() + std::chrono::milliseconds{1})
          << "it has no descriptor, so it must keep each sleep short";
    return;
  }
  pollfd wake{.fd = far_loop.descriptor(), .events = POLLIN};
  const auto may_sleep = [&] { return far_loop.arm() && ::poll(&wake, 1, 0) == 0; };
  // A library's own thread may still be at work on the new connection, and raise events.
  ASSERT_TRUE(GetParam() == fabric_under_test() ? world.step_until(may_sleep) : may_sleep());
  near->send_short({}, {});
  near_loop.settle(true);
  EXPECT_EQ(::poll(&wake, 1, 30'000), 1);
}

INSTANTIATE_TEST_SUITE_P(, conformance,
                         testing::ValuesIn(fabric_or({"shm", "tcp", "tls", "sim", "mock"})),
                         [](const auto& each) { return each.param; });

// -- What only some can do -----------------------------------------------------------------------

using bulk_puts = testing::TestWithParam<std::string>;
INSTANTIATE_TEST_SUITE_P(, bulk_puts, testing::ValuesIn(fabric_or({"tcp", "tls", "mock"})),
                         [](const auto& each) { return each.param; });

using tcp = testing::TestWithParam<std::string>;
INSTANTIATE_TEST_SUITE_P(, tcp, testing::Values("tcp", "tls"),
                         [](const auto& each) { return each.param; });

void put_all(pair_of_ends& ends, const bytes& data) {
  const auto step = ends.near->limits().max_put;
  for (std::size_t at = 0; at < data.size(); at += step) {
    const auto piece = byte_view{data}.subspan(at, std::min(step, data.size() - at));
    while (ends.near->put(region_key{3}, at, piece) == send_status::no_resource)
      ends.world.step();
  }
  ends.near->return_borrowed();
}

TEST_P(bulk_puts, land_in_exposed_memory) {
  pair_of_ends ends{GetParam()};
  const auto data = pattern((9 << 20) + 5, 1);
  bytes into(data.size());
  const exposed_region target{region_key{3}, into};
  ends.far->expose(target);
  put_all(ends, data);
  ASSERT_TRUE(ends.world.step_until([&] { return ends.far_log.landed == data.size(); }));
  EXPECT_TRUE(same(into, data));
}

TEST_P(bulk_puts, to_concealed_memory_are_dropped_and_the_stream_goes_on) {
  pair_of_ends ends{GetParam()};
  bytes into(3 << 20);
  const exposed_region target{region_key{3}, into};
  ends.far->expose(target);
  ends.far->conceal(target.key);
  put_all(ends, pattern(into.size(), 1));
  ends.send({.tag = 4}, {});
  ASSERT_TRUE(ends.receive(1));
  EXPECT_TRUE(same(into, bytes(into.size())));
}

TEST_P(bulk_puts, out_of_bounds_end_the_connection) {
  pair_of_ends ends{GetParam()};
  bytes into(100);
  const exposed_region target{region_key{3}, into};
  ends.far->expose(target);
  put_all(ends, pattern(101, 1));
  EXPECT_TRUE(ends.world.step_until([&] { return ends.far_log.closed; }));
  EXPECT_EQ(into, bytes(100));
}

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
  ends.far->send_short({.tag = 1}, {});
  EXPECT_FALSE(ends.near_transport->arm());
  ends.far.reset();
  ASSERT_TRUE(ends.world.step_until([&] { return ends.near_log.closed; }));
  EXPECT_EQ(ends.near_log.headers.size(), 1U);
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
