#include "support/window_trial.hpp"
#include "windows/rig.hpp"

#include <gmock/gmock.h>

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

TUTTI_BY_EVERY_PATH(accesses);

TEST_P(accesses, of_every_kind_leave_what_the_model_says) {
  window_rig net{GetParam()};
  const auto finish = [&net](auto&& pending) { return net.finish(pending); };
  for (const int from : {0, 1}) {
    const window& target = net.open(trial_size);
    window_trial trial{remote_window{net.node(from), target.key()}, finish, 7};
    EXPECT_TRUE(same(trial.run(), target.bytes())) << "from rank " << from;
  }
}

TEST_P(accesses, need_the_targets_poller_only_if_they_are_served) {
  window_rig net{GetParam()};
  const window& target = net.open(100'000);
  const auto handle = net.attach(target);
  net.freeze(1);
  auto put = handle.put_synchronous(0, pattern(100'000, 1));
  net.settle();
  EXPECT_EQ(put.ended(), GetParam().name != std::string{"served"});
  net.thaw(1);
  EXPECT_OK(net.finish(put));
  EXPECT_TRUE(same(target.bytes(), pattern(100'000, 1)));
}

TEST(windows, pass_even_a_small_mapped_access_through_the_mailbox_of_the_origin) {
  window_rig net{mapped};
  const window& target = net.open(8);
  const auto handle = net.attach(target);
  const auto actors = net.core(0).list_actors();
  auto* const actor =
      *std::ranges::find(actors, std::string_view{"tutti.view"}, &detail::pinned_actor::name);
  const auto first = pattern(8, 1);
  const auto second = pattern(8, 2);
  EXPECT_TRUE(handle.put(0, first).ended());
  actor->hold();
  auto put = handle.put(0, second);
  net.settle();
  EXPECT_TRUE(!put.ended() && same(target.bytes(), first));
  actor->release();
  EXPECT_OK(net.finish(put));
  EXPECT_TRUE(same(target.bytes(), second));
}

TEST_P(accesses, out_of_bounds_fail_and_touch_nothing) {
  window_rig net{GetParam()};
  const window& target = net.open(64);
  const auto handle = net.attach(target);
  const auto column = layout::strided(2, 60, layout::of<int>());
  const std::vector ones{1, 1};
  EXPECT_FAILS(net.finish(handle.put(57, ones)), errc::out_of_bounds,
               "put to rank 1 (host " + std::string{GetParam().hosts[1]} +
                   "): 8 bytes at offset 57 do not fit a window of 64");
  EXPECT_FAILS(net.finish(handle.put(UINT64_MAX, ones)), errc::out_of_bounds);
  EXPECT_FAILS(net.finish(handle.get(65, bytes{})), errc::out_of_bounds, "get from rank 1");
  EXPECT_FAILS(net.finish(handle.put({1, column}, ones)), errc::out_of_bounds);
  EXPECT_FAILS(net.finish(handle.put({UINT64_MAX, column}, ones)), errc::out_of_bounds);
  EXPECT_FAILS(net.finish(handle.put({0, layout::indexed({4, -4}, layout::of<int>())}, ones)),
               errc::out_of_bounds);
  EXPECT_FAILS(net.finish(handle.put_with_notice(60, ones, 0)), errc::out_of_bounds);
  EXPECT_FAILS(net.finish(handle.accumulate(60, ones, sum)), errc::out_of_bounds);
  EXPECT_FAILS(net.finish(handle.compare_and_swap(64, 0, 1)), errc::out_of_bounds, "atomic access");
  EXPECT_OK(net.finish(handle.flush()));
  EXPECT_TRUE(same(target.bytes(), bytes(64)));
  EXPECT_OK(net.finish(handle.put_synchronous({0, column}, ones)));
  EXPECT_EQ(target.as<int>()[15], 1);
}

TEST_P(accesses, by_loads_and_stores_need_a_mapping_which_outlasts_the_key) {
  window_rig net{GetParam()};
  const window& target = net.open(64);
  const remote_window own{net.node(1), target.key()};
  EXPECT_EQ(net.finish(own.map()).value().data(), target.bytes().data());
  const remote_window far{net.node(2), target.key()};
  EXPECT_FAILS(net.finish(far.map()), errc::unreachable, "map the memory of rank 1");
  EXPECT_OK(net.finish(far.put(0, bytes(8))));
  EXPECT_OK(net.finish(far.flush()));

  const remote_window near{net.node(0), target.key()};
  const auto memory = net.finish(near.map());
  ASSERT_EQ(memory.has_value(), GetParam().allocated);
  EXPECT_FALSE(near.withdrawn());
  EXPECT_OK(net.finish(target.withdraw()));
  EXPECT_TRUE(near.withdrawn() && far.withdrawn() && own.withdrawn());
  EXPECT_FAILS(net.finish(near.map()), errc::withdrawn);
  if (memory) {
    std::ranges::copy(pattern(64, 1), memory->begin());
    EXPECT_TRUE(same(target.bytes(), pattern(64, 1)));
  }
}

TEST(windows, let_messages_and_other_handles_pass_a_large_put) {
  window_rig net{served};
  const window& target = net.open(4 << 20);
  const auto bulk = net.attach(target);
  const auto other = net.attach(target);
  auto put = bulk.put(0, bytes(4 << 20));
  (void)communicator::world(net.node(0)).send(1, tag{}, bytes(8));
  EXPECT_OK(net.finish(communicator::world(net.node(1)).receive(0, tag{}, bytes(8))));
  EXPECT_OK(net.finish(other.get(0, bytes(8))));
  EXPECT_FALSE(put.ended());
  EXPECT_OK(net.finish(put));
}

TEST_P(accesses, take_an_operation_that_is_chosen_at_run_time) {
  window_rig net{GetParam()};
  const window& target = net.open(12);
  const auto handle = net.attach(target);
  const std::vector<std::int16_t> operands{-1, 2, 3, 4, 5};
  const auto raw = std::as_bytes(std::span{operands});
  const auto adding = element_update::of(make_reducer<std::int16_t>(sum)).value();
  EXPECT_OK(net.finish(handle.accumulate(2, raw, element_update{replace, 2})));
  EXPECT_TRUE(
      same(net.finish(handle.fetch_and_accumulate(2, raw, bytes(10), adding)).value(), raw));
  EXPECT_THAT(target.as<std::int16_t>(), testing::ElementsAre(0, -2, 4, 6, 8, 10));
  EXPECT_FAILS(net.finish(handle.accumulate(0, bytes(3), adding)), errc::invalid_argument,
               "splits");
  for (const std::size_t size : {0, 33, 258})
    EXPECT_FAILS(net.finish(handle.accumulate(0, raw, element_update{replace, size})),
                 errc::invalid_argument, "1 to 32 bytes");
  EXPECT_FALSE(element_update::of(make_reducer(1, [](auto...) {}, commutative)));
}

TEST(windows, say_what_is_wrong_with_a_call) {
  window_rig net{served};
  const auto handle = net.attach(net.open(64));
  const std::vector ones{1, 1};
  EXPECT_FAILS(net.finish(handle.put({0, layout::of<int>()}, ones)), errc::invalid_argument,
               "selects 4 bytes, and the buffer has 8");
  EXPECT_FAILS(net.finish(handle.put(0, laid_out(ones, layout::of<int>(3)))),
               errc::invalid_argument);
  EXPECT_FAILS(
      net.finish(handle.accumulate({0, layout::strided(4, 8, layout::of<char>(2))}, ones, sum)),
      errc::invalid_argument, "splits an element");
  EXPECT_FAILS(net.finish(handle.fetch_and_accumulate(0, ones, std::vector<int>(3), sum)),
               errc::invalid_argument, "the operands have 8 bytes");
  EXPECT_FAILS(window::allocate(net.node(0), byte_count{UINT64_MAX}), errc::system_error,
               "allocate a window of");
  EXPECT_OK(net.finish(net.attach(net.open(0)).put_synchronous(0, bytes{})));
}

TEST(windows, refuse_keys_that_name_nothing) {
  window_rig net{mapped};
  const auto good = std::bit_cast<std::array<std::uint64_t, 3>>(net.open(64).key());
  EXPECT_FAILS(net.finish(remote_window{net.node(0), {}}.fetch_and_op(0, 1, sum)), errc::withdrawn,
               "names no window");
  for (const auto& [word, change] : {std::pair{0, 1UL}, {0, 9UL << 32}, {1, 1000UL}, {2, 4096UL}}) {
    auto forged = good;
    forged[word] += change;
    const remote_window handle{net.node(0), std::bit_cast<window_key>(forged)};
    EXPECT_FAILS(net.finish(handle.put(0, bytes(8))), errc::withdrawn);
    EXPECT_FAILS(net.finish(handle.flush()), errc::withdrawn);
  }
}

TEST_P(accesses, with_notices_are_told_in_order_once_all_before_has_landed) {
  constexpr std::size_t each = 70'000;
  window_rig net{GetParam()};
  const window& target = net.open(20 * each);
  const auto data = pattern(20 * each, 1);
  std::uint64_t told = 0;
  target.on_notice([&](const put_notice& notice) {
    EXPECT_EQ(notice.value, told++);
    EXPECT_EQ(notice.window, target.key());
    EXPECT_EQ(notice.source, rank{0});
    EXPECT_EQ(notice.offset, (2 * notice.value + 1) * each);
    EXPECT_EQ(notice.size.value(), each);
    const auto end = notice.offset + each;
    EXPECT_TRUE(same(target.bytes().first(end), std::span{data}.first(end)));
  });
  const remote_window handle{net.node(0), target.key()};
  std::vector<request<void>> puts;
  for (std::uint64_t i = 0; i < 20; ++i) {
    const auto part = std::span{data}.subspan(i * each, each);
    puts.push_back(i % 2 == 0 ? handle.put(i * each, part)
                              : handle.put_with_notice(i * each, part, i / 2));
  }
  EXPECT_OK(net.finish(handle.flush()));
  EXPECT_OK(wait_all(puts));
  EXPECT_EQ(told, 10U);
}

TEST(windows, keep_the_order_of_atomic_accesses_that_go_different_ways) {
  window_rig net{mapped};
  const auto handle = net.attach(net.open(64));
  // The second element is not aligned, so both are served.
  (void)handle.accumulate({0, layout::indexed({0, 9}, layout::of<int>())}, std::vector{1, 2}, sum);
  EXPECT_EQ(net.finish(handle.fetch_and_op(0, 0, no_op)).value(), 1);
}

TEST(windows, end_an_access_at_its_deadline_or_cancel_and_then_leave_its_buffer_alone) {
  window_rig net{served};
  const window& target = net.open(1 << 20);
  std::ranges::fill(target.bytes(), std::byte{1});
  const auto handle = net.attach(target);
  net.freeze(1);
  bytes small(8);
  bytes large(1 << 20);
  auto waiting = handle.get(0, small);
  auto begun = handle.get(0, large, within(1ms));
  auto flush = handle.flush(within(2ms));
  auto queued = handle.put(0, bytes(8));
  queued.cancel();
  waiting.cancel();
  EXPECT_FAILS(net.finish(queued), errc::cancelled);
  EXPECT_FAILS(net.finish(waiting), errc::cancelled);
  EXPECT_FAILS(net.finish(begun), errc::timed_out, "get from rank 1");
  EXPECT_FAILS(net.finish(flush), errc::timed_out);
  net.thaw(1);
  EXPECT_EQ(net.finish(handle.get(0, bytes(8))).value(), bytes(8, std::byte{1}));
  EXPECT_TRUE(same(small, bytes(8)) && same(large, bytes(1 << 20)));
}

TEST(windows, hold_little_for_a_target_that_serves_nothing) {
  window_rig net{served};
  const auto handle = net.attach(net.open(100'000));
  net.freeze(1);
  const bytes data(100'000);
  std::vector<request<void>> puts(20);
  std::ranges::generate(puts, [&] { return handle.put(0, data); });
  net.settle();
  EXPECT_LE(std::ranges::count_if(puts, &request<void>::ended), 5);
  net.thaw(1);
  EXPECT_OK(net.finish(handle.flush()));
}

TEST_P(accesses, go_on_across_a_quiesce_of_either_side) {
  for (const int sleeper : {0, 1}) {
    window_rig net{GetParam()};
    const window& target = net.open(600'000);
    const auto handle = net.attach(target);
    const auto data = pattern(600'000, 3);
    auto early = handle.put(0, std::span{data}.first(300'000));
    EXPECT_OK(net.finish(net.node(sleeper).quiesce()));
    auto late = handle.put(300'000, std::span{data}.last(300'000));
    net.settle();
    EXPECT_OK(net.finish(net.node(sleeper).resume()));
    EXPECT_OK(net.finish(handle.flush()));
    EXPECT_TRUE(same(net.finish(handle.get(0, bytes(600'000))).value(), data));
    EXPECT_OK(net.finish(target.withdraw()));
  }
}

} // namespace
} // namespace tutti::test
