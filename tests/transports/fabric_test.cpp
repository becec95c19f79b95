// What only the transports over a fabric do. The mock's first two adapters are the dialer's.

#include "runtime/scratch_folder.hpp"
#include "transports/pair_of_ends.hpp"

#include <gmock/gmock.h>

namespace tutti::test {
namespace {

using namespace std::chrono_literals;
using fabric::event;

struct transfer_log final : transfer_sink {
  void on_transferred(std::string_view failure) override { outcomes.emplace_back(failure); }
  std::vector<std::string> outcomes;
};

/// A pair whose far end has registered memory, and exposed the same for puts.
struct with_memory : pair_of_ends {
  explicit with_memory(const std::string& name) : pair_of_ends(name) { far->expose(target); }

  void put_pattern() {
    const auto data = pattern(memory.size(), 2);
    for (std::size_t at = 0, step = near->limits().max_put; at < data.size(); at += step)
      while (near->put(target.key, at, byte_view{data}.subspan(at, step)) ==
             send_status::no_resource)
        world.step();
  }

  bool pattern_lands() {
    return world.step_until([&] { return far_log.landed == memory.size(); }) &&
           same(memory, pattern(memory.size(), 2));
  }

  /// Lets virtual time pass.
  bool within(duration limit, const bool& done) {
    for (duration passed{}; !done && passed < limit; passed += 10ms)
      world.step(10ms);
    return done;
  }

  std::string outcome_of(send_status status) {
    if (status == send_status::posted) {
      EXPECT_TRUE(world.step_until([&] { return !log.outcomes.empty() || near_log.closed; }));
      return near_log.closed ? near_log.cause : std::exchange(log.outcomes, {}).at(0);
    }
    return status == send_status::done ? "" : "refused";
  }

  bytes memory = pattern(4 << 20, 1);
  exposed_region target{region_key{3}, memory};
  std::unique_ptr<registration> registered =
      far->native()->domain().register_memory(memory).value();
  std::unique_ptr<imported_memory> imported =
      near->native()->import(registered->descriptor()).value();
  transfer_log log;
};

struct native : testing::TestWithParam<std::string>, with_memory {
  native() : with_memory(GetParam()) {}
};

INSTANTIATE_TEST_SUITE_P(, native, testing::ValuesIn(fabric_or({"mock"})),
                         [](const auto& each) { return each.param; });

TEST_P(native, reads_and_writes_reach_registered_memory) {
  bytes got(300'000);
  EXPECT_EQ(outcome_of(near->native()->read(*imported, 7, got, log)), "");
  EXPECT_TRUE(same(got, byte_view{memory}.subspan(7, got.size())));
  // The linker puts this where nothing can be written.
  static constexpr std::array<std::byte, 20'000> constant{std::byte{9}};
  EXPECT_EQ(outcome_of(near->native()->write(*imported, 5, constant, log)), "");
  EXPECT_TRUE(same(constant, byte_view{memory}.subspan(5, constant.size())));
  EXPECT_FAILS(near->native()->import(pattern(3, 1)), errc::protocol_error);
}

TEST_P(native, a_read_with_a_void_key_is_reported) {
  const char* const allowed = std::getenv("UCX_TLS");
  if (GetParam() == "ucx" && (allowed == nullptr || !std::string_view{allowed}.starts_with("rc")))
    GTEST_SKIP() << "UCX checks no key over TCP or shared memory";
  registered.reset();
  bytes got(1000);
  EXPECT_NE(outcome_of(near->native()->read(*imported, 0, got, log)), "");
}

TEST_P(native, nothing_is_written_after_a_read_was_abandoned) {
  bytes got(1 << 20);
  ASSERT_EQ(near->native()->read(*imported, 0, got, log), send_status::posted);
  near->native()->abandon();
  std::ranges::fill(got, std::byte{});
  EXPECT_TRUE(world.step_until([&] { return near_log.closed && far_log.closed; }));
  EXPECT_TRUE(same(got, bytes(got.size())));
  EXPECT_TRUE(log.outcomes.empty());
}

TEST_P(native, puts_arrive_over_all_the_rails) {
  const std::string adapters = GetParam() == "mock" ? "," : adapters_under_test();
  const auto count = static_cast<std::size_t>(std::ranges::count(adapters, ',')) + 1;
  EXPECT_TRUE(world.step_until([&] { return near->rails() >= count; }));
  put_pattern();
  EXPECT_TRUE(pattern_lands());
  EXPECT_GE(near->rails(), count) << "a rail has failed";
}

struct on_a_mock : testing::Test, with_memory {
  on_a_mock() : with_memory("mock") {
    EXPECT_TRUE(world.step_until([&] { return near->rails() == 2; }));
  }

  mock_fabric::adapter& adapter(std::size_t index) { return *world.mock().adapters.at(index); }
};

TEST_F(on_a_mock, a_large_message_is_read_over_both_rails) {
  put_pattern();
  EXPECT_TRUE(pattern_lands());
  EXPECT_GE(std::min(adapter(2).bytes_read, adapter(3).bytes_read), memory.size() / 4);
}

TEST_F(on_a_mock, reads_move_off_a_rail_that_fails) {
  adapter(3).failing = true;
  put_pattern();
  EXPECT_TRUE(pattern_lands());
  EXPECT_EQ(near->rails(), 1U);
}

TEST_F(on_a_mock, a_read_that_has_begun_outlasts_conceal_and_says_when_it_ends) {
  near->put(target.key, 0, pattern(100'000, 2));
  ASSERT_TRUE(world.step_until([&] { return far->is_landing(target.key); }));
  far->conceal(target.key);
  EXPECT_TRUE(far->is_landing(target.key));
  ASSERT_TRUE(world.step_until([&] { return far_log.landed != 0; }));
  EXPECT_FALSE(far->is_landing(target.key));
}

TEST_F(on_a_mock, a_send_that_completes_with_an_error_closes_the_channel_with_it) {
  adapter(0).failing = true;
  send({}, pattern(1000, 1));
  ASSERT_TRUE(world.step_until([&] { return near_log.closed && far_log.closed; }));
  EXPECT_EQ(near_log.cause, "the mock has failed");
  EXPECT_LT(near_log.sent, near->posted());
}

TEST_F(on_a_mock, a_lost_message_closes_its_channel_although_none_follows) {
  adapter(2).to_lose = 1;
  send({}, pattern(1000, 1));
  ASSERT_TRUE(within(20s, far_log.closed));
  EXPECT_EQ(far_log.cause, "the mock has lost a message");
}

TEST_F(on_a_mock, a_message_that_another_has_lost_leaves_the_channel_open) {
  adapter(2).report(event::type::lost, "someone else's");
  EXPECT_FALSE(within(10s, far_log.closed));
}

TEST_F(on_a_mock, an_overrun_closes_every_channel_and_refuses_new_ones) {
  adapter(0).report(event::type::broken, "overrun");
  ASSERT_TRUE(world.step_until([&] { return near_log.closed; }));
  EXPECT_EQ(near_log.cause, "overrun");
  recorder later;
  const auto chan =
      near_transport->dial(near_transport->routes(far_transport->address(), true).at(0)).value();
  chan->deliver_to(&later);
  ASSERT_TRUE(world.step_until([&] { return later.closed; }));
  EXPECT_EQ(later.cause, "overrun");
}

TEST_F(on_a_mock, a_fabric_that_carries_nothing_gives_way_in_time) {
  adapter(2).stalled = true;
  recorder later;
  const auto chan =
      near_transport->dial(near_transport->routes(far_transport->address(), true).at(0)).value();
  chan->deliver_to(&later);
  chan->send_short({}, {});
  ASSERT_TRUE(within(20s, later.closed));
  EXPECT_THAT(later.cause, testing::HasSubstr("nothing came over the fabric"));
}

TEST_F(on_a_mock, a_caller_without_the_secret_gets_no_address) {
  const auto stranger =
      fabric::open(near_loop, "mock", world.mock().ports(1), {}, reach::this_host, "other").value();
  recorder heard;
  const auto chan = stranger->dial(stranger->routes(far_transport->address(), true).at(0)).value();
  chan->deliver_to(&heard);
  ASSERT_TRUE(world.step_until([&] { return heard.closed; }));
  EXPECT_THAT(heard.cause, testing::HasSubstr("does not know this job's secret"));
}

// -- Which plug-in is loaded ---------------------------------------------------------------------

TEST(adapters, count_only_if_they_are_active_and_have_devices) {
  const scratch_folder root;
  root.write("sys/class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE\n");
  root.write("sys/class/infiniband/mlx5_1/ports/1/state", "1: DOWN\n");
  EXPECT_TRUE(fabric::hardware::survey(root.path()).ports.empty());
  root.write("dev/infiniband/uverbs0", "");
  EXPECT_THAT(fabric::hardware::survey(root.path()).ports, testing::ElementsAre("mlx5_0:1"));
  EXPECT_FALSE(fabric::hardware::survey(root.path()).suits_ofi);
  root.write("sys/class/cxi/cxi0/uevent", "");
  root.write("dev/cxi0", "");
  EXPECT_TRUE(fabric::hardware::survey(root.path()).suits_ofi);
}

TEST(plugins, are_tried_only_for_hardware_or_when_asked_for_and_say_why_not) {
  const scratch_folder folder;
  folder.write("tutti_ucx.so", "spoilt");
  const auto attempt = [&](config values, const fabric::hardware& found) {
    values.plugin_path = folder.path();
    return fabric::open_ports("ucx", values, reach::other_hosts, found);
  };
  EXPECT_FAILS(attempt({}, {}), errc::unreachable, "no active RDMA adapter");
  EXPECT_FAILS(attempt({}, {{"cxi0"}, true}), errc::unreachable, "ofi suits");
  EXPECT_FAILS(attempt({.transports = {"tcp"}}, {{"a:1"}}), errc::unreachable, "not in the");
  EXPECT_FAILS(attempt({.tls = tls_mode::on}, {{"a:1"}}), errc::unreachable, "cannot encrypt");
  EXPECT_FAILS(attempt({}, {{"a:1"}}), errc::unreachable, "tutti_ucx.so");
  EXPECT_FAILS(attempt({.transports = {"ucx"}}, {}), errc::start_failed, "tutti_ucx.so");
}

} // namespace
} // namespace tutti::test
