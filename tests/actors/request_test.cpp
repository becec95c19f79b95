// Requests, threads and callbacks, in a job of one that sends to itself.

#include "support/checks.hpp"

#include <tutti/communicator.hpp>
#include <tutti/window.hpp>

#include <future>
#include <thread>

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

node start_alone(bool background) {
  settings values;
  EXPECT_OK(values.set("background_progress", background ? "true" : "false"));
  EXPECT_OK(values.set("spin", "0s"));
  return node::start(values).value();
}

// Without the progress thread, callbacks run only where a test lets them.
struct requests : testing::Test {
  node self = start_alone(false);
  communicator world = communicator::world(self);
  std::array<int, 1> one{1};
  std::array<int, 1> into{};

  void drive() const { EXPECT_OK(world.flush(0).wait()); }
};

TEST_F(requests, test_makes_progress_without_blocking) {
  auto receive = world.receive(0, label, into);
  EXPECT_FALSE(receive.test());
  auto send = world.send(0, label, one);
  while (!receive.test()) {
  }
  EXPECT_EQ(receive.wait().value().count<int>(), 1U);
  EXPECT_EQ(into, one);
}

TEST_F(requests, any_and_all) {
  std::vector<request<received<bytes>>> receives;
  for (std::uint32_t i = 0; i < 3; ++i)
    receives.push_back(world.receive(0, tag{i}, bytes(4)));
  EXPECT_EQ(test_any(receives), std::nullopt);
  auto send = world.send(0, tag{1}, one);
  EXPECT_EQ(wait_any(receives), 1U);
  EXPECT_EQ(test_any(receives), 1U);
  EXPECT_FALSE(test_all(receives));
  receives[1] = {};
  auto too_large = world.send(0, tag{2}, bytes(5));
  EXPECT_EQ(wait_any(receives), 2U);
  EXPECT_EQ(wait_any(receives[0], too_large), 1U);
  send = world.send(0, tag{0}, one);
  EXPECT_OK(wait_all(send, too_large, receives[0]));
  EXPECT_FAILS(wait_all(receives), errc::truncated);
  EXPECT_OK(receives[0].wait());
  EXPECT_FAILS(wait_any(receives[1]), errc::invalid_argument, "empty");
}

TEST_F(requests, a_container_moved_in_is_handed_back_even_after_a_failure) {
  auto data = pattern(100, 1);
  const auto* memory = data.data();
  auto send = world.send(0, label, std::move(data));
  data = send.wait().value();
  EXPECT_EQ(data.data(), memory);
  EXPECT_FAILS(send.wait(), errc::invalid_argument, "handed it back already");
  send = world.send(5, label, std::move(data));
  EXPECT_FAILS(send.wait(), errc::invalid_argument, "send to rank 5: the ranks are 0 to 0");
  EXPECT_EQ(send.reclaim().value(), pattern(100, 1));
}

TEST_F(requests, bad_arguments_are_errors) {
  EXPECT_FAILS(world.receive(-1, label, into).wait(), errc::invalid_argument, "rank -1");
  EXPECT_FAILS(world.probe(1, label).wait(), errc::invalid_argument);
  EXPECT_FAILS(world.matched_probe(1, label).wait(), errc::invalid_argument);
  EXPECT_FAILS(world.flush(1).wait(), errc::invalid_argument);
  EXPECT_FAILS(world.broadcast(1, into).wait(), errc::invalid_argument);
  EXPECT_FAILS(world.send(0, label, laid_out(one, layout::of<int>(2))).wait(),
               errc::invalid_argument, "layout");
  EXPECT_FAILS(world.allreduce(one, std::span<int>{}, sum).wait(), errc::invalid_argument, "input");
  EXPECT_FAILS(world.allreduce(laid_out(one, layout::of<char>(3)), sum).wait(),
               errc::invalid_argument, "whole number");
  EXPECT_FAILS(self.send_active(0, {}, bytes(max_active_message.value() + 1)).wait(),
               errc::invalid_argument, "limit");
  EXPECT_FAILS(request<void>{}.wait(), errc::invalid_argument, "empty");
  EXPECT_OK(world.barrier().wait());
}

TEST_F(requests, dropping_a_borrowing_request_cancels_it_and_an_owning_one_runs_on) {
  (void)world.receive(0, label, into);
  const auto big = pattern(100'000, 1);
  (void)world.send(0, label, big);
  (void)world.send(0, label, pattern(100'000, 2));
  EXPECT_TRUE(
      same(world.receive(0, label, bytes(100'000)).wait().value().data, pattern(100'000, 2)));
  EXPECT_EQ(into[0], 0);
}

TEST_F(requests, dropping_a_matched_message_discards_it_and_frees_its_sender) {
  auto send = world.send_synchronous(0, label, one);
  EXPECT_OK(world.matched_probe(0, label).wait());
  EXPECT_OK(send.wait());
  EXPECT_FAILS(world.probe(0, label, within(0s)).wait(), errc::timed_out);
}

TEST_F(requests, posting_never_runs_a_callback) {
  int calls = 0;
  const auto unexpected = [](const error& why) { ADD_FAILURE() << why; };
  drive();
  world.send(0, label, one).then([&] { ++calls; }, unexpected);
  world.receive(0, label, into).then([&](const status&) { ++calls; }, unexpected);
  world.send(9, label, one).then([] {}, [&](const error&) { ++calls; });
  EXPECT_OK(world.send(0, tag{2}, one).wait());
  EXPECT_EQ(calls, 0);
  drive();
  EXPECT_EQ(calls, 3);
}

TEST_F(requests, one_that_ended_as_it_was_posted_behaves_like_any_other) {
  const window target = window::allocate(self, byte_count{sizeof one}).value();
  const remote_window view{self, target.key()};
  EXPECT_OK(view.get(0, into).wait());

  auto put = view.put(0, one);
  auto never = world.receive(0, label, into);
  put.cancel();
  EXPECT_TRUE(put.valid() && put.ended() && put.test());
  EXPECT_EQ(wait_any(never, put), 1U);
  EXPECT_FAILS(recall(put).wait(), errc::invalid_argument, "no send");
  auto moved = std::exchange(put, {});
  EXPECT_FALSE(put.valid());
  EXPECT_OK(moved.wait());

  int calls = 0;
  view.get(0, into).then([&] { ++calls; }, [](const error& why) { ADD_FAILURE() << why; });
  EXPECT_EQ(calls, 0);
  drive();
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(into, one);
}

TEST_F(requests, blocking_in_a_callback_is_an_error_and_dropping_there_works) {
  bool called = false;
  world.barrier().then(
      [&] {
        auto never = world.receive(0, label, into);
        EXPECT_FAILS(never.wait(), errc::would_deadlock);
        EXPECT_FAILS(wait_any(never), errc::would_deadlock);
        EXPECT_FAILS(self.stop(), errc::would_deadlock);
        EXPECT_FALSE(never.test());
        called = true;
      },
      [](const error&) {});
  drive();
  EXPECT_TRUE(called);
  EXPECT_OK(world.send(0, label, one).wait());
  EXPECT_OK(world.probe(0, label).wait());
}

TEST_F(requests, callbacks_run_when_the_node_stops_and_afterwards) {
  std::vector<errc> codes;
  const auto note = [&](const error& why) { codes.push_back(why.code()); };
  world.receive(0, label, into).then([](status) {}, note);
  auto outliving = world.receive(0, label, into);
  EXPECT_OK(self.stop());
  world.barrier().then([] {}, note);
  EXPECT_EQ(codes, (std::vector{errc::cancelled, errc::stopped}));
  self = start_alone(false);
  world = communicator::world(self);
  EXPECT_FAILS(outliving.wait(), errc::cancelled);
}

struct coroutine {
  struct promise_type {
    coroutine get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::abort(); }
  };
};

coroutine add_up(communicator world, std::promise<int>& answer) {
  int total = 0;
  for (;;) {
    const auto got = co_await world.receive(0, label, std::vector<int>(1));
    if (!got)
      break;
    total += got->data[0];
  }
  answer.set_value(total);
}

TEST(coroutines, await_values_and_errors_with_nobody_waiting) {
  std::promise<int> answer;
  const auto self = start_alone(true);
  const auto world = communicator::world(self);
  add_up(world, answer);
  for (int i = 1; i <= 100; ++i)
    (void)world.send(0, label, std::vector{i});
  (void)world.send(0, label, std::vector{1, 2});
  EXPECT_EQ(answer.get_future().get(), 5050);
}

TEST(a_node, may_be_destroyed_by_another_thread_than_those_that_started_and_used_it) {
  auto self = start_alone(false);
  EXPECT_OK(communicator::world(self).flush(0).wait());
  std::thread{[&self] { EXPECT_OK(node{std::move(self)}.stop()); }}.join();
}

TEST(a_node, may_be_a_static) {
  static const auto self = start_alone(true);
  EXPECT_OK(communicator::world(self).flush(0).wait());
}

struct threads : testing::TestWithParam<bool> {};

TEST_P(threads, many_post_wait_test_and_cancel_at_once) {
  const auto self = start_alone(GetParam());
  const auto world = communicator::world(self);
  constexpr std::uint32_t count = 6;
  std::vector<std::jthread> all;
  // Each waits for its neighbour, so most waits are ended by another thread's work.
  for (std::uint32_t t = 0; t < count; ++t) {
    all.emplace_back([&world, t] {
      for (std::uint32_t i = 0; i < 400; ++i) {
        const std::size_t size = i % 50 == 0 ? 70'000 : 8;
        bytes into(size);
        auto idle = world.receive(0, tag{count}, into);
        auto receive = world.receive(0, tag{t}, into);
        auto send = world.send(0, tag{(t + 1) % count}, pattern(size, i));
        while (i % 7 == t && !receive.test())
          std::this_thread::yield();
        ASSERT_OK(wait_all(receive, send));
        ASSERT_TRUE(same(into, pattern(size, i)));
      }
    });
  }
}

TEST_P(threads, a_cancel_or_a_stop_wakes_those_who_wait) {
  for (int round = 0; round < 50; ++round) {
    auto self = start_alone(GetParam());
    const auto world = communicator::world(self);
    std::array<request<status>, 4> probes;
    std::vector<std::jthread> waiters;
    for (auto& probe : probes) {
      probe = world.probe(0, label);
      waiters.emplace_back([&probe] { EXPECT_FAILS(probe.wait(), errc::cancelled); });
    }
    probes[round % 4].cancel();
    waiters[round % 4].join();
    EXPECT_OK(self.stop());
  }
}

INSTANTIATE_TEST_SUITE_P(, threads, testing::Bool(), [](const auto& each) {
  return each.param ? "with_progress_thread" : "without_progress_thread";
});

} // namespace
} // namespace tutti::test
