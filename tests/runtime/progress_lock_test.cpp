#include "has_membarrier.hpp"
#include "runtime/progress/progress_lock.hpp"

#include <gtest/gtest.h>

#include <thread>

using tutti::detail::progress_lock;

TEST(a_progress_lock, loses_no_change_that_threads_make_at_once) {
  constexpr int turns = 5000;
  progress_lock shared;
  int guarded = 0;
  const auto take_turns = [&](progress_lock::state own) {
    for (int i = 0; i < turns; ++i) {
      while (!shared.try_set(progress_lock::held, progress_lock::held))
        std::this_thread::yield();
      ++guarded;
      shared.clear(progress_lock::held);
      EXPECT_EQ(shared.set(own) & own, 0U);
      EXPECT_EQ(shared.clear(own) & own, own);
    }
  };
  std::jthread other{take_turns, progress_lock::parked};
  take_turns(progress_lock::dormant);
  other.join();
  EXPECT_EQ(guarded, 2 * turns);
  EXPECT_EQ(shared.peek(), progress_lock::free);
}

TEST(a_progress_lock, is_biased_towards_its_maker_until_another_thread_changes_it) {
  if (!has_membarrier())
    GTEST_SKIP() << "membarrier is refused here";
  progress_lock shared;
  shared.offer_bias();
  std::jthread{[&] { shared.set(progress_lock::parked); }}.join();
  shared.set(progress_lock::held);
  EXPECT_FALSE(shared.is_biased()) << "the other thread has declined the offer";

  shared.offer_bias();
  EXPECT_EQ(shared.clear(progress_lock::parked), progress_lock::held | progress_lock::parked);
  ASSERT_TRUE(shared.is_biased());
  std::jthread{[&] {
    EXPECT_FALSE(shared.try_replace(progress_lock::free, progress_lock::held));
    EXPECT_TRUE(shared.is_biased());
    EXPECT_EQ(shared.set(progress_lock::attention), progress_lock::held);
  }}.join();
  EXPECT_FALSE(shared.is_biased());
  EXPECT_EQ(shared.peek(), progress_lock::held | progress_lock::attention);
}

TEST(a_progress_lock, loses_no_change_while_its_bias_begins_and_ends) {
  if (!has_membarrier())
    GTEST_SKIP() << "membarrier is refused here";
  constexpr int turns = 2000;
  progress_lock shared;
  std::atomic<bool> over = false;
  std::jthread other{[&] {
    for (int i = 0; i < turns; ++i) {
      for (shared.offer_bias(); !shared.is_biased();)
        std::this_thread::yield();
      EXPECT_EQ(shared.set(progress_lock::parked) & progress_lock::parked, 0U);
      EXPECT_NE(shared.clear(progress_lock::parked) & progress_lock::parked, 0U);
    }
    over = true;
  }};
  for (unsigned i = 1; !over; ++i) {
    shared.set(progress_lock::held);
    EXPECT_NE(shared.clear(progress_lock::held) & progress_lock::held, 0U);
    if (i % 1024 == 0)
      std::this_thread::yield();
  }
}
