// What every transport must do.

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

TEST_P(conformance, a_senders_buffer_is_free_at_once_even_if_its_frame_has_to_wait) {
  constexpr std::uint64_t count = 400;
  bytes buffer(near->limits().max_short);
  for (std::uint64_t i = 0; i < count; ++i) {
    std::ranges::copy(pattern(buffer.size(), i), buffer.begin());
    send({}, buffer);
  }
  ASSERT_TRUE(receive(count));
  for (std::uint64_t i = 0; i < count; ++i)
    ASSERT_TRUE(same(far_log.payloads[i], pattern(buffer.size(), i))) << "frame " << i;
}

TEST_P(conformance, never_refuses_the_continuations_of_a_frame_that_it_has_taken) {
  const auto& limits = near->limits();
  if (limits.max_continued == 0) {
    EXPECT_EQ(near->send_continuation({}, {}), send_status::failed);
    return;
  }
  std::uint64_t count = 0;
  for (int run = 0; run < 50; ++run) {
    send({}, pattern(limits.fragment, count++));
    for (auto left = limits.max_continued; left >= limits.fragment; left -= limits.fragment)
      ASSERT_LE(near->send_continuation({}, pattern(limits.fragment, count++)),
                send_status::posted);
  }
  ASSERT_TRUE(receive(count));
  for (std::uint64_t i = 0; i < count; ++i)
    ASSERT_TRUE(same(far_log.payloads[i], pattern(limits.fragment, i))) << "frame " << i;
}

TEST_P(conformance, one_poll_brings_a_bounded_batch) {
  const bool batches = GetParam() == "mock" || GetParam() == fabric_under_test();
  const std::size_t most = std::size_t{frames_per_poll} * (batches ? frames_per_batch : 1);
  std::size_t taken = 0;
  for (std::uint64_t i = 0; i < 200; ++i)
    taken += try_send({}, {}) != send_status::no_resource ? 1 : 0;
  std::size_t before = 0;
  EXPECT_TRUE(world.step_until([&] {
    const auto now = far_log.headers.size();
    EXPECT_LE(now - std::exchange(before, now), most);
    return now == taken;
  }));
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

bool has_no_descriptor() {
  const auto all = survey_transports(rig::settings_for(std::string{fabric_under_test()}));
  return std::ranges::find(all, fabric_under_test(), &transport_report::name)
      ->detail.ends_with("no descriptor to sleep on");
}

TEST_P(conformance, an_armed_poller_is_woken_by_a_frame_and_not_before) {
  if (GetParam() == "sim") {
    EXPECT_FALSE(far_loop.arm()) << "it has no descriptor, so it must never let the poller sleep";
    return;
  }
  if (GetParam() == "mock" || (GetParam() == fabric_under_test() && has_no_descriptor())) {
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

} // namespace
} // namespace tutti::test
