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
