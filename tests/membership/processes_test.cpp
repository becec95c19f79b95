// Heartbeats and quiescing between real processes.

#include "system/job.hpp"

#include <filesystem>
#include <thread>

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

environment impatient() {
  return {{"TUTTI_LIVENESS_TIMEOUT", "1s"}};
}

int open_sockets() {
  int count = 0;
  std::error_code gone;
  for (const auto& each : std::filesystem::directory_iterator{"/proc/self/fd"})
    count += std::filesystem::read_symlink(each, gone).string().starts_with("socket:") ? 1 : 0;
  return count;
}

struct real_processes : over_every_route {};
INSTANTIATE_TEST_SUITE_P(, real_processes,
                         testing::Values(route{"shm", {{"TUTTI_TRANSPORTS", "shm"}}},
                                         route{"tcp", {{"TUTTI_TRANSPORTS", "tcp"}}}),
                         real_processes::name_of);

TEST_P(real_processes, do_not_take_a_busy_application_for_dead) {
  run_ranks(ranks(2, impatient()), [](node& self, const communicator& world) {
    if (world.rank() == 0) {
      EXPECT_FAILS(world.receive(1, label, bytes{}, within(1500ms)).wait(), errc::timed_out);
      EXPECT_OK(world.send(1, label, bytes{}).wait());
    } else {
      // `ended` makes no progress, so this thread is as good as computing.
      for (const auto go_on = world.receive(0, label, bytes{}); !go_on.ended();)
        std::this_thread::yield();
    }
    EXPECT_EQ(self.members().size(), 2U);
    EXPECT_OK(world.barrier().wait());
  });
}

TEST_P(real_processes, have_no_socket_while_quiesced_and_lose_nothing) {
  run_processes(ranks(3, impatient()), [] {
    const int inherited = open_sockets();
    auto self = node::start().value();
    const auto world = communicator::world(self);
    const int own = world.rank().value();
    for (int round = 0; round < 6; ++round) {
      auto out = world.send((own + 1) % 3, label, pattern(4 << 20, round));
      auto in = world.receive((own + 2) % 3, label, bytes(4 << 20));
      auto total = world.allreduce(std::vector(100'000, own), sum);
      if (round >= 3 || own == round) {
        ASSERT_OK(self.quiesce().wait());
        // The launcher's socket is no network resource, and stays.
        EXPECT_LE(open_sockets(), inherited);
        if (round == 0) {
          EXPECT_FAILS(world.probe(1, tag{2}, within(1500ms)).wait(), errc::timed_out);
        }
        ASSERT_OK(self.resume().wait());
      }
      const auto got = in.wait();
      ASSERT_OK(got);
      EXPECT_TRUE(same(got->data, pattern(4 << 20, round)));
      EXPECT_OK(out.wait());
      EXPECT_TRUE(total.wait().value() == std::vector(100'000, 3));
    }
    EXPECT_OK(self.stop());
  });
}

} // namespace
} // namespace tutti::test
