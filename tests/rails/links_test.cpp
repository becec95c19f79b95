// Real processes and TCP, on hosts that have two veth links.

#include "support/child_process.hpp"
#include "system/job.hpp"

#include <tutti/window.hpp>

#include <csignal>
#include <fstream>

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

struct veth_links : testing::TestWithParam<bool> {
  void SetUp() override {
    if (const auto why = no_namespaces())
      GTEST_SKIP() << *why;
  }

  static job over(const char* family) {
    return {
        .variables = {{"TUTTI_TLS", GetParam() ? "true" : "false"},
                      {"TUTTI_LIVENESS_TIMEOUT", "4s"}},
        .around_launcher = {"unshare", "-rnm", TUTTI_SOURCE_DIR "/tests/system/hosts.sh", family},
        .around_rank = {"sh", "-c", R"(exec ip netns exec h$TUTTI_RANK "$@")", "sh"}};
  }
};

/// The kernel's count of the bytes that have come in by an interface.
std::size_t received_by(const std::string& interface) {
  std::size_t count = 0;
  std::ifstream{"/sys/class/net/" + interface + "/statistics/rx_bytes"} >> count;
  return count;
}

/// Returns once both ranks have that many.
void await_rails(const node& self, const communicator& world, int count) {
  ASSERT_OK(world.barrier().wait());
  const auto limit = std::chrono::steady_clock::now() + 30s;
  while (endpoint_state(self, 1 - world.rank().value(), "rails") != std::to_string(count)) {
    ASSERT_LT(std::chrono::steady_clock::now(), limit) << "there are not " << count << " rails";
    // A wait polls, also where no thread does so in the background.
    (void)world.probe(world.rank(), label, within(2ms)).wait();
  }
  ASSERT_OK(world.barrier().wait());
}

void set_link(const char* interface, const char* state) {
  EXPECT_EQ(run({"ip", "link", "set", interface, state}).status, 0);
}

/// Rank 0 sends to rank 1, at which both interfaces must count a part of it.
void expect_both_used(const communicator& world) {
  const bytes data = pattern(4 << 20, 1);
  const std::array before{received_by("eth0"), received_by("eth1")};
  if (world.rank() == 0) {
    EXPECT_OK(world.send(1, label, data).wait());
    return;
  }
  EXPECT_TRUE(same(world.receive(0, label, bytes(data.size())).wait().value().data, data));
  EXPECT_GT(received_by("eth0") - before[0], data.size() / 16);
  EXPECT_GT(received_by("eth1") - before[1], data.size() / 16);
}

TEST_P(veth_links, both_carry_a_large_message_also_after_a_quiesce) {
  run_ranks(over("two"), [](node& self, const communicator& world) {
    await_rails(self, world, 2);
    expect_both_used(world);
    if (world.rank() == 1) {
      ASSERT_OK(self.quiesce().wait());
      ASSERT_OK(self.resume().wait());
    }
    await_rails(self, world, 2);
    expect_both_used(world);
  });
}

TEST_P(veth_links, lose_nothing_when_one_is_cut_in_mid_transfer) {
  // With TLS it is the other one.
  const char* victim = GetParam() ? "eth1" : "eth0";
  job plan = over("two");
  plan.variables["TUTTI_BACKGROUND_PROGRESS"] = "false";
  run_ranks(plan, [victim](node& self, const communicator& world) {
    const bytes data = pattern(24 << 20, 1);
    await_rails(self, world, 2);
    if (world.rank() == 0) {
      auto large = world.send(1, label, data);
      EXPECT_OK(world.send(1, label, bytes(2 << 20)).wait());
      EXPECT_OK(large.wait());
    } else {
      // Transfers take turns, so the small one ends first. Between waits, nothing polls.
      auto large = world.receive(0, label, bytes(data.size()));
      EXPECT_OK(world.receive(0, label, bytes(2 << 20)).wait());
      set_link(victim, "down");
      EXPECT_FALSE(large.ended());
      EXPECT_TRUE(same(large.wait().value().data, data));
    }
    await_rails(self, world, 1);
    if (world.rank() == 1)
      set_link(victim, "up");
    await_rails(self, world, 2);
    expect_both_used(world);
  });
}

TEST_P(veth_links, both_carry_puts_and_gets_of_a_window) {
  run_ranks(over("two"), [](node& self, const communicator& world) {
    const bytes data = pattern(4 << 20, 1);
    const auto ours = window::allocate(self, byte_count{data.size()}).value();
    const auto key = world.broadcast(0, std::vector{ours.key()}).wait().value()[0];
    await_rails(self, world, 2);
    if (world.rank() == 1) {
      const remote_window view{self, key};
      EXPECT_OK(view.put_synchronous(0, data).wait());
      const std::array before{received_by("eth0"), received_by("eth1")};
      EXPECT_TRUE(same(view.get(0, bytes(data.size())).wait().value(), data));
      EXPECT_GT(received_by("eth0") - before[0], 16 << 10);
      EXPECT_GT(received_by("eth1") - before[1], 16 << 10);
    }
    EXPECT_OK(world.barrier().wait());
  });
}

TEST_P(veth_links, tell_of_a_killed_peer_without_heartbeats) {
  job plan = over("two");
  plan.victims = {1};
  plan.variables["TUTTI_LIVENESS_TIMEOUT"] = "0";
  run_ranks(plan, [](node& self, const communicator& world) {
    await_rails(self, world, 2);
    if (world.rank() == 1) {
      ASSERT_OK(world.probe(0, label).wait());
      ::raise(SIGKILL);
    }
    EXPECT_FAILS(world.send(1, label, bytes(1 << 20)).wait(), errc::peer_died, "rank 1");
  });
}

INSTANTIATE_TEST_SUITE_P(, veth_links, testing::Bool(),
                         [](const auto& each) { return each.param ? "tls" : "plain"; });

} // namespace
} // namespace tutti::test
