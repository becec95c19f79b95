// Heartbeats and quiescing between real processes.

#include "system/job.hpp"

#include <csignal>
#include <filesystem>
#include <thread>

#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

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

/// Stops every thread of a process as a debugger does, for as long as it lives.
class breakpoint {
public:
  explicit breakpoint(pid_t process) {
    for (const auto& each :
         std::filesystem::directory_iterator{"/proc/" + std::to_string(process) + "/task"}) {
      const pid_t thread = std::stoi(each.path().filename());
      EXPECT_EQ(::ptrace(PTRACE_SEIZE, thread, nullptr, nullptr), 0);
      EXPECT_EQ(::ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr), 0);
      EXPECT_EQ(::waitpid(thread, nullptr, __WALL), thread);
      threads_.push_back(thread);
    }
  }
  breakpoint(const breakpoint&) = delete;
  breakpoint& operator=(const breakpoint&) = delete;

  ~breakpoint() {
    for (const pid_t each : threads_)
      ::ptrace(PTRACE_DETACH, each, nullptr, nullptr);
  }

private:
  std::vector<pid_t> threads_;
};

TEST_P(real_processes, do_not_take_one_at_a_breakpoint_for_dead) {
  run_ranks(ranks(2, impatient()), [](node& self, const communicator& world) {
    ::prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    const pid_t peer = exchange_pids(world);
    if (world.rank() == 1) {
      const breakpoint held{peer};
      EXPECT_FAILS(world.receive(0, label, bytes{}, within(2500ms)).wait(), errc::timed_out);
    }
    EXPECT_OK(world.barrier().wait());
    EXPECT_EQ(self.view().wait().value().members.size(), 2U);
    EXPECT_OK(world.barrier().wait());
  });
}

TEST(a_real_stop, is_not_held_up_by_a_frozen_peer_of_the_same_host) {
  run_processes({}, [] {
    auto self = node::start().value();
    const auto world = communicator::world(self);
    const pid_t peer = exchange_pids(world);
    if (world.rank() == 0) {
      EXPECT_EQ(world.receive(1, label, bytes(8)).wait().value().data, pattern(8, 1));
      EXPECT_FAILS(world.receive(1, label, bytes{}).wait(), errc::peer_left);
      return;
    }
    freeze(peer);
    EXPECT_OK(world.send(0, label, pattern(8, 1)).wait());
    EXPECT_OK(self.stop());
    ::kill(peer, SIGCONT);
  });
}

TEST_P(real_processes, have_no_socket_while_quiesced_and_lose_nothing) {
  // Below the ports that the kernel hands out, so that no other test takes one during a quiesce.
  const int first_port = 20'000 + ::getpid() % 1000 * 8;
  auto plan = ranks(3, impatient());
  plan.variables["TUTTI_PORTS"] = std::to_string(first_port) + "-" + std::to_string(first_port + 7);
  run_processes(plan, [] {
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
        // The sockets to the launcher are no network resources, and stay. One is the node's own.
        EXPECT_LE(open_sockets(), inherited + 1);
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
