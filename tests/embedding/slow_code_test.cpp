// Users' code that blocks holds up other callbacks, and nothing else.

#include "system/job.hpp"

#include <tutti/remote.hpp>
#include <tutti/window.hpp>

#include <caf/all.hpp>
#include <gmock/gmock.h>

#include <future>
#include <thread>

namespace tutti::test {

/// Calls a function whenever it is read from a message.
struct slow_to_read {
  static inline std::function<void()> while_reading;
  std::int32_t value = 0;
};

#if TUTTI_CAF_1
template <class Inspector>
bool inspect(Inspector& f, slow_to_read& x) {
  if (Inspector::is_loading)
    slow_to_read::while_reading();
  return f.object(x).fields(f.field("value", x.value));
}
#else
template <class Inspector>
typename Inspector::result_type inspect(Inspector& f, slow_to_read& x) {
  if (Inspector::writes_state)
    slow_to_read::while_reading();
  return f(caf::meta::type_name("slow_to_read"), x.value);
}
#endif

} // namespace tutti::test

CAF_BEGIN_TYPE_ID_BLOCK(slow_types, caf::first_custom_type_id)
CAF_ADD_TYPE_ID(slow_types, (tutti::test::slow_to_read))
CAF_END_TYPE_ID_BLOCK(slow_types)

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

/// Blocks, without driving the node, until `pending` has ended. False if that takes for ever.
bool ends_meanwhile(const auto& pending) {
  const auto limit = std::chrono::steady_clock::now() + 30s;
  while (!pending.ended() && std::chrono::steady_clock::now() < limit)
    std::this_thread::sleep_for(1ms);
  return pending.ended();
}

/// Blocks its first caller until a timer of the node has fired, which takes a step.
class obstacle {
public:
  explicit obstacle(communicator world, std::chrono::milliseconds time = 250ms)
      : world_(std::move(world)), time_(time) {}

  void operator()() {
    if (!met_.exchange(true))
      outcome_.set_value(
          ends_meanwhile(world_.receive(world_.rank(), tag{99}, bytes(1), within(time_))));
  }

  /// It does not drive the node, so the progress thread runs the callbacks meanwhile.
  bool was_passed() { return outcome_.get_future().get(); }

private:
  communicator world_;
  std::chrono::milliseconds time_;
  std::atomic<bool> met_ = false;
  std::promise<bool> outcome_;
};

struct slow_code : testing::Test {
  slow_code() {
    self.on_warning([this](const std::string& line) { warnings.push_back(line); });
  }

  void expect_one_warning_of(const std::string& culprit) {
    EXPECT_TRUE(block.was_passed());
    EXPECT_OK(self.stop());
    EXPECT_EQ(std::ranges::count_if(
                  warnings, [&](const auto& line) { return line.find(culprit) != line.npos; }),
              1);
  }

  std::vector<std::string> warnings;
  node self = node::start(settings{}).value();
  communicator world = communicator::world(self);
  obstacle block{world};
};

TEST_F(slow_code, a_callback_on_a_waiting_thread) {
  world.receive(0, label, bytes(1), within(10ms))
      .then([](auto&&) {}, [this](const error&) { block(); });
  EXPECT_FAILS(world.receive(0, label, bytes(1), within(100ms)).wait(), errc::timed_out);
  expect_one_warning_of("a callback");
}

TEST_F(slow_code, an_active_handler) {
  self.set_handler(handler_id{1}, [this](rank, auto) { block(); });
  std::ignore = self.send_active(0, handler_id{1}, bytes(1));
  expect_one_warning_of("an active handler");
}

TEST_F(slow_code, a_pinned_actor) {
  self.spawn_pinned([this](caf::event_based_actor*) { block(); });
  expect_one_warning_of("pinned actor");
}

TEST_F(slow_code, the_membership_handler) {
  self.on_membership([this](const membership_change&) { block(); });
  expect_one_warning_of("membership handler");
}

TEST_F(slow_code, the_handler_of_notices) {
  const auto memory = window::allocate(self, byte_count{64}).value();
  memory.on_notice([this](const put_notice&) { block(); });
  const remote_window target{self, memory.key()};
  const auto put = target.put_with_notice(0, bytes(8), 1);
  expect_one_warning_of("notice");
}

TEST_F(slow_code, the_warning_handler_which_is_not_warned_of) {
  obstacle in_handler{world};
  self.on_warning([&](const std::string& line) {
    warnings.push_back(line);
    in_handler();
  });
  self.on_membership([this](const membership_change&) { block(); });
  EXPECT_TRUE(in_handler.was_passed());
  expect_one_warning_of("stall_limit");
}

// Rank 0 sleeps in the handler of the first message until the rest have stopped coming.
void flood_a_slow_handler(node& self, const communicator& world, int count,
                          const std::function<void(std::function<void(int)>)>& set_handler,
                          const std::function<request<bytes>(int)>& send) {
  self.on_warning([](const std::string&) {});
  std::promise<void> go_on;
  std::promise<void> all_handled;
  int handled = 0;
  if (world.rank() == 0)
    set_handler([&](int number) {
      if (handled == 0)
        go_on.get_future().wait();
      EXPECT_EQ(number, handled);
      if (++handled == count)
        all_handled.set_value();
    });
  // Those who wait would run the handler themselves.
  const auto ready = world.barrier();
  ASSERT_TRUE(ends_meanwhile(ready));
  if (world.rank() == 0) {
    EXPECT_TRUE(ends_meanwhile(world.receive(1, label, bytes(1))));
    go_on.set_value();
    all_handled.get_future().wait();
  } else {
    std::vector<request<bytes>> sends;
    sends.reserve(count);
    for (int i = 0; i < count; ++i)
      sends.push_back(send(i));
    const auto ended = [&] { return std::ranges::count_if(sends, &request<bytes>::ended); };
    for (std::ptrdiff_t before = -1; before != ended() || before == 0;) {
      before = ended();
      std::this_thread::sleep_for(200ms);
    }
    EXPECT_LT(ended(), count) << "the receiver has stored them all";
    EXPECT_OK(world.send(0, label, bytes(1)).wait());
    for (auto& each : sends)
      ASSERT_OK(each.wait());
  }
  EXPECT_OK(world.barrier().wait());
}

TEST(slow_code_among_ranks, holds_off_a_flood_of_active_messages_and_loses_none) {
  run_ranks({}, [](node& self, const communicator& world) {
    flood_a_slow_handler(
        self, world, 1500,
        [&](const auto& handle) {
          self.set_handler(handler_id{1}, [handle](rank, std::span<const std::byte> payload) {
            handle(static_cast<int>(max_active_message.value() - payload.size()));
          });
        },
        [&](int i) {
          return self.send_active(0, handler_id{1}, bytes(max_active_message.value() - i));
        });
  });
}

TEST(slow_code_among_ranks, holds_off_a_flood_of_notices_and_loses_none) {
  run_ranks({}, [](node& self, const communicator& world) {
    const auto memory = window::allocate(self, byte_count{64}).value();
    std::array key{memory.key()};
    ASSERT_OK(world.broadcast(0, key).wait());
    const remote_window target{self, key[0]};
    flood_a_slow_handler(
        self, world, 45'000,
        [&](const auto& handle) {
          memory.on_notice(
              [handle](const put_notice& notice) { handle(static_cast<int>(notice.value)); });
        },
        [&](int i) { return target.put_with_notice(0, bytes(1), i); });
  });
}

TEST(slow_code_among_ranks, an_inspect_function) {
  run_processes({}, [] {
    caf::actor_system_config config;
    prepare<caf::id_block::slow_types>(config);
    caf::actor_system system{config};
    const auto self = node::start(system).value();
    self.on_warning([](const std::string&) {});
    const auto world = communicator::world(self);
    obstacle block{world};
    slow_to_read::while_reading = std::ref(block);
    const caf::scoped_actor actor{system};
    if (world.rank() == 0) {
      ASSERT_OK(self.publish("reader", caf::actor{actor}));
      EXPECT_TRUE(block.was_passed());
      actor->receive([](const slow_to_read& got) { EXPECT_EQ(got.value, 7); });
    } else {
      caf::anon_send(self.lookup(0, "reader").wait().value(), slow_to_read{7});
    }
    EXPECT_OK(world.barrier().wait());
  });
}

TUTTI_OVER_EVERY_ROUTE(a_slow_reducer);

TEST_P(a_slow_reducer, outlasts_the_liveness_timeout) {
  run_ranks(ranks(3, {{"TUTTI_LIVENESS_TIMEOUT", "1s"}}), [](node& self, const auto& world) {
    self.on_warning([](const std::string&) {});
    obstacle block{world, world.rank() == 0 ? 2s : 0s};
    const auto add = [&block](int left, int right) {
      block();
      return left + right;
    };
    std::array total{0};
    EXPECT_OK(world.reduce(0, std::array{1}, total, make_reducer<int>(add, commutative)).wait());
    EXPECT_TRUE(world.rank() != 0 || (block.was_passed() && total[0] == 3));
    EXPECT_OK(world.barrier().wait());
  });
}

TEST_P(a_slow_reducer, keeps_its_buffers_until_it_returns_although_the_call_is_cancelled) {
  run_ranks(ranks(2), [](node& self, const communicator& world) {
    self.on_warning([](const std::string&) {});
    std::promise<void> entered;
    std::promise<void> go_on;
    const auto add = [&](int left, int right) {
      entered.set_value();
      go_on.get_future().wait();
      return left + right;
    };
    std::array total{0};
    auto call = world.reduce(0, std::array{1}, total, make_reducer<int>(add, commutative));
    if (world.rank() == 0) {
      entered.get_future().wait();
      call.cancel();
      EXPECT_FAILS(world.receive(0, label, bytes(1), within(200ms)).wait(), errc::timed_out);
      EXPECT_FALSE(call.ended());
      go_on.set_value();
      EXPECT_FAILS(call.wait(), errc::cancelled);
      EXPECT_OK(world.send_synchronous(1, label, bytes(1)).wait());
    } else {
      EXPECT_OK(world.receive(0, label, bytes(1)).wait());
    }
  });
}

} // namespace
} // namespace tutti::test
