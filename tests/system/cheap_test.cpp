// What communicators and windows cost in memory and descriptors, with the default settings.

#include "support/lowered_limit.hpp"
#include "system/job.hpp"

#include <tutti/window.hpp>

#include <thread>

namespace tutti::test {
namespace {

/// How much a rank grows, in KiB, for communicators that each do one allreduce of 400 KB.
long growth_for(int count, const communicator& world, const auto& how) {
  std::vector data(50'000, 1.0);
  std::vector<communicator> kept;
  const long before = process_status("VmRSS");
  for (int i = 0; i < count; ++i) {
    kept.push_back(world.duplicate().wait().value());
    std::ranges::fill(data, i);
    EXPECT_OK(kept.back().allreduce(std::span{data}, how).wait());
    EXPECT_EQ(std::ranges::count(data, world.size() * i), 50'000);
  }
  return process_status("VmRSS") - before;
}

TEST(communicators, that_have_each_done_one_allreduce_hold_little_memory) {
  SKIP_UNDER_SANITIZERS();
  run_ranks({.ranks = 4}, [](node&, const communicator& world) {
    EXPECT_LT(growth_for(500, world, sum), 16 << 10);
  });
}

// A user's reducer makes each of them start its providers at once.
TEST(communicators, that_have_each_used_their_shared_banks_once_hold_little_memory) {
  SKIP_UNDER_SANITIZERS();
  run_ranks({.ranks = 4}, [](node&, const communicator& world) {
    EXPECT_LT(growth_for(100, world, make_reducer<double>(std::plus{}, commutative)), 16 << 10);
  });
}

TEST(communicators, that_are_used_in_turn_share_their_nodes_banks) {
  SKIP_UNDER_SANITIZERS();
  run_ranks({.ranks = 2}, [](node&, const communicator& world) {
    const auto how = make_reducer<double>(std::plus{}, commutative);
    std::vector data(50'000, 1.0);
    EXPECT_OK(world.allreduce(std::span{data}, how).wait());
    const long memory = process_status("RssShmem");
    const long addresses = process_status("VmSize");
    std::vector<communicator> kept;
    for (int i = 0; i < 100; ++i)
      kept.push_back(world.duplicate().wait().value());
    for (int i = 0; i < 600; ++i) {
      std::ranges::fill(data, i);
      EXPECT_OK(kept[i % 100].allreduce(std::span{data}, how).wait());
      EXPECT_EQ(std::ranges::count(data, 2 * i), 50'000);
    }
    // With banks of their own it would be 400 MiB, and 800 MiB of addresses.
    EXPECT_LT(process_status("RssShmem") - memory, 32 << 10);
    EXPECT_LT(process_status("VmSize") - addresses, 256 << 10);
  });
}

TEST(communicators, that_are_idle_give_their_banks_back_and_can_use_them_again) {
  run_ranks({.ranks = 2}, [](node&, const communicator& world) {
    std::vector data(1 << 20, 1);
    EXPECT_OK(world.barrier().wait());
    const long before = process_status("RssShmem");
    for (const int total : {2, 4}) {
      EXPECT_OK(world.allreduce(std::span{data}, sum).wait());
      EXPECT_EQ(std::ranges::count(data, total), 1 << 20);
      // Nothing tells when the pages have gone. The test's timeout bounds this.
      while (process_status("RssShmem") - before > 512)
        std::this_thread::sleep_for(std::chrono::milliseconds{10});
      EXPECT_OK(world.barrier().wait());
    }
  });
}

TEST(calls_in_lockstep, of_many_ranks_map_little_of_each_others_banks) {
  run_ranks({.ranks = 16}, [](node&, const communicator& world) {
    EXPECT_OK(world.barrier().wait());
    const long before = process_status("RssShmem");
    for (int i = 0; i < 80; ++i) {
      std::vector data(8 << 10, i);
      EXPECT_OK(world.allreduce(std::span{data}, sum).wait());
      EXPECT_EQ(std::ranges::count(data, 16 * i), 8 << 10);
    }
    // With whole banks it would be up to 32 MiB.
    EXPECT_LT(process_status("RssShmem") - before, 4 << 10);
  });
}

TEST(small_windows, share_descriptors_and_not_their_bytes) {
  run_ranks({.ranks = 2}, [](node& self, const communicator& world) {
    constexpr int count = 600;
    const lowered_limit few{RLIMIT_NOFILE, 128};
    std::vector<window> ours;
    std::vector<window_key> keys;
    for (int i = 0; i < count; ++i) {
      ours.push_back(window::allocate(self, byte_count{64}).value());
      keys.push_back(ours.back().key());
    }
    const auto all = world.allgather(keys, std::vector<window_key>(2 * count)).wait().value();
    for (int i = 0; i < count; ++i) {
      const remote_window theirs{self, all[(1 - world.rank().value()) * count + i]};
      std::ranges::copy(pattern(64, i), theirs.map().wait().value().begin());
    }
    EXPECT_OK(world.barrier().wait());
    for (int i = 0; i < count; ++i)
      EXPECT_TRUE(same(ours[i].bytes(), pattern(64, i))) << i;
  });
}

} // namespace
} // namespace tutti::test
