// Large accesses that the window's actor serves, whose data goes as a message.

#include "actors/windows/large_accesses.hpp"
#include "windows/rig.hpp"

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t large = detail::large_accesses::least_size;
constexpr int latest_moment = 40;

void step_times(window_rig& net, int count) {
  for (int i = 0; i < count; ++i)
    net.step();
}

TEST(large_accesses, take_one_window_frame_each_however_many_are_posted) {
  constexpr std::size_t count = 3 * detail::messages_at_once;
  window_rig net{served};
  const window& target = net.open(count * large);
  const auto handle = net.attach(target);
  const auto data = pattern(count * large, 1);
  for (std::size_t at = 0; at < data.size(); at += large)
    (void)handle.put(at, bytes(data.begin() + at, data.begin() + at + large));
  EXPECT_OK(net.finish(handle.flush()));
  EXPECT_TRUE(same(target.bytes(), data));
  EXPECT_TRUE(same(net.finish(handle.get(0, bytes(data.size()))).value(), data));
  EXPECT_LT(net.endpoint_counter(0, 1, "letters_sent"), 2 * count);
}

TEST(large_accesses, fill_and_read_buffers_with_layouts) {
  window_rig net{served};
  const window& target = net.open(large);
  const auto handle = net.attach(target);
  const auto every_other = layout::strided(large / 8, 16, layout::contiguous(byte_count{8}));
  const auto data = pattern(2 * large, 1);
  bytes back(2 * large);
  EXPECT_OK(net.finish(handle.put_synchronous(0, laid_out(data, every_other))));
  EXPECT_OK(net.finish(handle.get(0, laid_out(back, every_other))));
  for (std::size_t at = 0; at < back.size(); ++at)
    ASSERT_EQ(back[at], at % 16 < 8 ? data[at] : std::byte{}) << at;
}

TEST(large_accesses, cancelled_or_late_at_any_moment_leave_nothing_behind) {
  window_rig net{served};
  const window& target = net.open(2 * large);
  const auto handle = net.attach(target);
  const bytes ones(large, std::byte{1});
  for (int moment = 0; moment < latest_moment; ++moment) {
    bytes into(large);
    std::ranges::fill(target.bytes().last(large), std::byte{2});
    auto put = handle.put(0, ones, within(1ms));
    auto get = handle.get(large, into);
    step_times(net, moment);
    net.freeze(1);
    get.cancel();
    net.step(2ms);
    net.settle();
    ASSERT_TRUE(put.ended() && get.ended()) << moment;
    if (net.finish(get)) {
      EXPECT_TRUE(same(into, bytes(large, std::byte{2}))) << moment;
    }
    std::ranges::fill(into, std::byte{});
    net.thaw(1);
    EXPECT_OK(net.finish(handle.flush()));
    std::ranges::fill(target.bytes(), std::byte{});
    net.settle();
    EXPECT_TRUE(same(target.bytes(), bytes(2 * large)) && same(into, bytes(large))) << moment;
  }
  EXPECT_OK(net.finish(target.withdraw()));
  EXPECT_EQ(net.pool_counter(0, "unexpected_bytes") + net.pool_counter(1, "unexpected_bytes"), 0U);
}

TEST(large_accesses, that_a_stopping_target_cuts_short_fail_their_flush) {
  int failures = 0;
  for (int moment = 0; moment < latest_moment; ++moment) {
    window_rig net{served};
    const window& target = net.open(large);
    const auto handle = net.attach(target);
    const auto data = pattern(large, 1);
    auto put = handle.put(0, data);
    auto flush = handle.flush();
    step_times(net, moment);
    for (net.core(1).begin_stop(); !net.core(1).stopped();)
      net.step();
    const bool landed = net.finish(put).has_value();
    EXPECT_EQ(net.finish(flush).has_value(), landed) << moment;
    EXPECT_TRUE(!landed || same(net.memories.back(), data)) << moment;
    failures += landed ? 0 : 1;
  }
  EXPECT_GT(failures, 0);
}

TEST(large_accesses, of_an_origin_that_dies_do_not_hold_up_a_withdrawal) {
  for (int moment = 0; moment < latest_moment; moment += 3) {
    window_rig net{served};
    const window& target = net.open(2 * large);
    const auto handle = net.attach(target);
    (void)handle.put(0, bytes(large));
    auto get = handle.get(large, bytes(large));
    step_times(net, moment);
    net.network().crash(detail::process_at(0));
    EXPECT_OK(net.finish(target.withdraw()));
  }
}

} // namespace
} // namespace tutti::test
