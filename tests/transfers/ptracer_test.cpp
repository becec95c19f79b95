// Whom a process names to Yama. Where the kernel has none, the calls are still made.

#include "runtime/base/ptracer.hpp"
#include "support/child_process.hpp"
#include "system/deny.hpp"
#include "system/job.hpp"

#include <cstdarg>

namespace {
std::atomic<unsigned long> named_ptracer;
} // namespace

// It stands in for the C library's.
// NOLINTNEXTLINE(cert-dcl50-cpp,readability-inconsistent-declaration-parameter-name)
extern "C" int prctl(int option, ...) noexcept {
  std::array<unsigned long, 4> words{};
  va_list rest;
  va_start(rest, option);
  for (unsigned long& each : words)
    each = va_arg(rest, unsigned long);
  va_end(rest);
  if (option == PR_SET_PTRACER)
    named_ptracer = words[0];
  return static_cast<int>(::syscall(SYS_prctl, option, words[0], words[1], words[2], words[3]));
}

namespace tutti::test {
namespace {

TEST(ptracer, is_the_nearest_ancestor_that_the_peers_have_in_common) {
  detail::common_ancestor root;
  EXPECT_EQ(root.add({31, 30, 20, 10, 1}), 31);
  EXPECT_EQ(root.add({33, 32, 20, 10, 1}), 20);
  EXPECT_EQ(root.add({31, 30, 20, 10, 1}), 20);
  EXPECT_EQ(root.add({41, 10, 1}), 10);
  EXPECT_EQ(root.add({50}), 0);
  EXPECT_EQ(root.add({41, 10, 1}), 0);
}

TEST(ptracer, is_nobody_until_a_large_message_then_its_receiver_and_then_the_launcher) {
  run_ranks({.ranks = 3}, [](node& self, const communicator& world) {
    std::vector<pid_t> processes(3);
    processes.at(world.rank().value()) = ::getpid();
    ASSERT_OK(world.allreduce(processes, sum).wait());
    EXPECT_EQ(named_ptracer, 0U);
    bytes data(1 << 20);
    if (world.rank() == 0) {
      ASSERT_OK(world.send(1, label, data).wait());
      EXPECT_EQ(static_cast<pid_t>(named_ptracer), processes[1]);
      ASSERT_OK(world.send(2, label, data).wait());
      EXPECT_EQ(static_cast<pid_t>(named_ptracer), ::getppid());
    } else {
      ASSERT_OK(world.receive(0, label, data).wait());
      EXPECT_EQ(static_cast<pid_t>(named_ptracer), processes[0]);
    }
    const auto copied = endpoint_state(self, world.rank() == 0 ? 1 : 0, "single_copy_bytes");
    EXPECT_GE(world.allreduce(std::vector{std::stol(copied)}, sum).wait().value()[0], 1 << 20);
  });
}

TEST(ptracer, tutti_info_says_whether_one_process_can_really_write_to_another) {
  run_processes({.ranks = 1}, [] {
    EXPECT_NE(run({tutti_command, "info"}).out.find("in one copy"), std::string::npos);
    deny(SYS_process_vm_writev);
    EXPECT_NE(run({tutti_command, "info"}).out.find("in two copies"), std::string::npos);
  });
}

} // namespace
} // namespace tutti::test
