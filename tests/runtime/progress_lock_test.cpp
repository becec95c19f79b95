#include "runtime/progress/progress_lock.hpp"
#include "system/deny.hpp"

#include <gtest/gtest.h>

#include <thread>

using tutti::detail::progress_lock;

namespace {

struct a_progress_lock : testing::Test {
  void SetUp() override {
    if (!progress_lock::can_be_reserved())
      GTEST_SKIP() << "this system refuses membarrier";
  }

  void take_turns(int turns) {
    for (int i = 0; i < turns; ++i) {
      while (!shared.try_set(progress_lock::held, progress_lock::held))
        std::this_thread::yield();
      ++guarded;
      reserved_turns += shared.is_reserved() ? 1 : 0;
      shared.clear(progress_lock::held);
    }
  }

  progress_lock shared{8};
  int guarded = 0;
  int reserved_turns = 0;
};

TEST_F(a_progress_lock, is_reserved_by_a_streak_and_keeps_its_state_when_another_thread_comes) {
  take_turns(3);
  EXPECT_FALSE(shared.is_reserved());
  take_turns(1);
  EXPECT_TRUE(shared.is_reserved());
  EXPECT_TRUE(shared.try_replace(progress_lock::free, progress_lock::held));
  EXPECT_FALSE(shared.try_replace(progress_lock::free, progress_lock::driven));
  std::jthread{[&] {
    EXPECT_EQ(shared.set(progress_lock::attention), progress_lock::held);
  }}.join();
  EXPECT_FALSE(shared.is_reserved());
  EXPECT_EQ(shared.peek(), progress_lock::held | progress_lock::attention);
}

TEST_F(a_progress_lock, loses_no_change_while_reservations_come_and_go) {
  constexpr int interruptions = 5000;
  std::atomic<bool> done{false};
  int busy_turns = 0;
  std::jthread busy{[&] {
    for (; !done; busy_turns += 16)
      take_turns(16);
  }};
  const auto interrupt = [&](progress_lock::state own) {
    for (int i = 0; i < interruptions; ++i) {
      take_turns(1);
      EXPECT_EQ(shared.set(own) & own, 0U);
      EXPECT_EQ(shared.clear(own) & own, own);
    }
  };
  std::jthread other{interrupt, progress_lock::parked};
  interrupt(progress_lock::dormant);
  other.join();
  done = true;
  busy.join();
  EXPECT_EQ(guarded, busy_turns + 2 * interruptions);
  EXPECT_GT(reserved_turns, 0);
  EXPECT_EQ(shared.peek(), progress_lock::free);
}

TEST_F(a_progress_lock, does_without_reservations_once_the_system_refuses_them) {
  const auto in_a_sandbox = [&] {
    take_turns(8);
    const bool before = shared.is_reserved();
    tutti::test::deny(SYS_membarrier);
    std::jthread{[&] { take_turns(64); }}.join();
    std::_Exit(before && !shared.is_reserved() && guarded == 72 ? 0 : 1);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(in_a_sandbox(), testing::ExitedWithCode(0), "");
}

} // namespace
