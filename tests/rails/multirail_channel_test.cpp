// A multi-rail channel as a channel, and what it makes of a peer that breaks the rules.

#include "rails/wires.hpp"
#include "transports/multirail/multirail_channel.hpp"
#include "transports/rig.hpp"

#include <gmock/gmock.h>

namespace tutti::test {
namespace {

using rails::signal;

/// A multi-rail channel of two rails at host 0, and their far ends.
struct a_multirail_channel : testing::Test, rails::multirail_channel::observer {
  a_multirail_channel() {
    for (const int i : {0, 1})
      carriers[i] = net.open(loop, i);
    carriers[1]->on_accept(
        [this](std::unique_ptr<channel> chan) { far.push_back(std::move(chan)); });
    near = multirail_channel_of(carriers[0]->dial("0").value(), near_log, near_multirail);
    spare = carriers[0]->dial("2").value();
    world.step();
  }

  ~a_multirail_channel() override { loop.collect_garbage(); }

  std::unique_ptr<channel> multirail_channel_of(std::unique_ptr<channel> first, recorder& log,
                                                rails::multirail_channel*& multirail) {
    auto made = std::make_unique<rails::multirail_channel>(loop, *this, process_id{},
                                                           first->limits(), rail_settings{2, 64ms});
    multirail = made.get();
    multirail->replace_rails(std::move(first));
    auto chan = rails::multirail_channel::channel_of(std::move(made));
    chan->deliver_to(&log);
    return chan;
  }

  void on_stalled(rails::multirail_channel&) override { stalled = true; }
  void on_unstalled(rails::multirail_channel&) override { stalled = false; }
  void on_released(std::unique_ptr<rails::multirail_channel>) override {}
  void on_over(rails::multirail_channel&) override {}

  /// Makes a multi-rail channel of the far ends too.
  void pair_up() {
    peer = multirail_channel_of(std::move(far[0]), far_log, far_multirail);
    far_multirail->add(1, std::move(far[1]));
    near_multirail->add(1, std::move(spare));
    pass(1ms);
  }

  void pass(duration time) {
    for (; time > 0ms; time -= 100us)
      world.step(100us);
  }

  void say(int rail, const frame_header& header, std::size_t size = 0) {
    while (!near_log.closed &&
           far[rail]->send_packed(header, size, [](auto) {}) == send_status::no_resource)
      world.step();
  }

  wires net{.links = {{}, {}}};
  rig world;
  poller& loop = world.add_poller();
  std::array<std::unique_ptr<transport>, 2> carriers;
  recorder near_log;
  recorder far_log;
  std::vector<std::unique_ptr<channel>> far;
  std::unique_ptr<channel> spare;
  std::unique_ptr<channel> near;
  std::unique_ptr<channel> peer;
  rails::multirail_channel* near_multirail = nullptr;
  rails::multirail_channel* far_multirail = nullptr;
  bool stalled = false;
};

TEST_F(a_multirail_channel, with_one_rail_lets_frames_carry_its_receipts) {
  far[0]->deliver_to(&far_log);
  for (std::size_t i = 1; i <= 5; ++i) {
    say(0, {.kind = 17});
    while (near_log.headers.size() < i || near->send_short({.kind = 16}, {}) > send_status::posted)
      world.step();
  }
  pass(1ms);
  ASSERT_EQ(far_log.headers.size(), 5);
  for (const frame_header& each : far_log.headers)
    EXPECT_EQ(each.receipt, 1);
}

TEST_F(a_multirail_channel, ends_a_put_and_what_follows_although_the_peer_sends_no_receipt) {
  const bytes data = pattern(100'000, 1);
  pass(200us);
  ASSERT_EQ(near->put(region_key{1}, 0, data), send_status::posted);
  pass(5ms);
  EXPECT_EQ(near_log.sent, near->posted());
}

TEST_F(a_multirail_channel, that_is_idle_sets_no_timer) {
  pair_up();
  near->send_short({.kind = 16}, {});
  pass(10ms);
  EXPECT_EQ(far_log.headers.size(), 1);
  EXPECT_EQ(loop.next_timer(), time_point::max());
}

TEST_F(a_multirail_channel, keeps_a_bounded_amount_while_one_rail_is_silent) {
  pair_up();
  std::size_t taken = 0;
  const auto fill = [&] {
    while (near->send_packed({.kind = 16, .word = taken}, 16 << 10, [](auto) {}) <=
           send_status::posted)
      ++taken;
    world.step(100us);
  };
  for (int i = 0; i < 10; ++i)
    fill();
  net.links[1].now = wire::state::silent;
  for (int i = 0; i < 50; ++i)
    fill();
  EXPECT_LE((taken - far_log.headers.size()) * (16 << 10), rails::largest_window);
  near_log.room = false;
  pass(20ms);
  EXPECT_TRUE(near_log.room);
  EXPECT_EQ(near_log.sent, near->posted());
  ASSERT_EQ(far_log.headers.size(), taken);
  for (std::size_t i = 0; i < taken; ++i)
    ASSERT_EQ(far_log.headers[i].word, i);
}

TEST_F(a_multirail_channel, sends_a_put_again_after_its_buffer_was_given_back) {
  pair_up();
  bytes data = pattern(1'000'000, 1);
  bytes room(data.size());
  const exposed_region region{region_key{1}, room};
  peer->expose(region);
  net.links[0].now = wire::state::silent;
  ASSERT_EQ(near->put(region.key, 0, data), send_status::posted);
  near->return_borrowed();
  std::memset(data.data(), 0, data.size());
  pass(2ms);
  EXPECT_EQ(far_log.landed + near_log.sent, 0);
  pass(20ms);
  EXPECT_EQ(far_log.landed, room.size());
  EXPECT_TRUE(same(room, pattern(room.size(), 1)));
}

TEST_F(a_multirail_channel, writes_nothing_once_memory_is_concealed_and_goes_on) {
  pair_up();
  const bytes data = pattern(1'000'000, 1);
  bytes room(data.size());
  const exposed_region region{region_key{1}, room};
  peer->expose(region);
  near->put(region.key, 0, data);
  pass(300us);
  peer->conceal(region.key);
  const bytes then = room;
  const auto landed_then = far_log.landed;
  pass(2ms);
  near->send_short({.kind = 16}, {});
  pass(1ms);
  EXPECT_TRUE(same(room, then));
  EXPECT_FALSE(same(room, data));
  EXPECT_EQ(far_log.landed, landed_then);
  EXPECT_EQ(far_log.headers.size(), 1);
}

TEST_F(a_multirail_channel, that_loses_its_last_rail_asks_for_another_and_stays_open) {
  net.links[0].now = wire::state::broken;
  pass(100ms);
  EXPECT_TRUE(stalled);
  EXPECT_FALSE(near_log.closed);
}

struct violation {
  const char* name;
  std::vector<frame_header> frames;
  std::size_t size = 0;
  int times = 1;
};

struct a_bad_peer : a_multirail_channel, testing::WithParamInterface<violation> {};

TEST_P(a_bad_peer, is_hung_up_on) {
  near_multirail->add(1, std::move(spare));
  say(0, header_of(signal::restart));
  pass(1ms);
  ASSERT_FALSE(near_log.closed);
  for (const frame_header& each : GetParam().frames)
    for (int i = 0; i < (rails::is_signal(each) ? 1 : GetParam().times); ++i)
      say(1, each, GetParam().times == 1 || !rails::is_signal(each) ? GetParam().size : 0);
  pass(2ms);
  EXPECT_THAT(near_log.cause, testing::HasSubstr("protocol"));
  EXPECT_EQ(near->why_closed(), close_reason::broken);
}

INSTANTIATE_TEST_SUITE_P(
    , a_bad_peer,
    testing::Values(
        violation{"restarts_on_a_further_rail", {header_of(signal::restart)}},
        violation{"lets_a_frame_confirm_what_was_not_sent", {{.kind = 16, .receipt = 1}}},
        violation{"gives_a_signal_a_payload", {header_of(signal::probe)}, 1},
        violation{"confirms_what_was_not_sent", {header_of(signal::receipt, 1)}},
        violation{"has_lost_the_rail_that_says_so", {header_of(signal::lost, 0, 1)}},
        violation{"got_too_much_on_a_lost_rail", {header_of(signal::lost, 1, 0)}},
        violation{"repeats_a_number", {{.kind = 16}, header_of(signal::seek, 0), {.kind = 16}}},
        violation{
            "repeats_an_early_number",
            {header_of(signal::seek, 5), {.kind = 16}, header_of(signal::seek, 5), {.kind = 16}}},
        violation{
            "overruns_the_window", {header_of(signal::seek, 1), {.kind = 16}}, 16 << 10, 700}),
    [](const auto& each) { return each.param.name; });

} // namespace
} // namespace tutti::test
