#include "runtime/progress/progress_lock.hpp"

#include <algorithm>
#include <thread>

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace tutti::detail {

namespace {

bool membarrier(int command) {
  return ::syscall(SYS_membarrier, command, 0, 0) == 0;
}

// Asked for while the program loads: once it has a second thread, the kernel takes milliseconds.
std::atomic<bool> has_membarrier = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);

/// Acts as if every running thread of this process had executed a fence.
void fence_all_threads() {
  if (membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED))
    return;
  // A filter of system calls came after the start. No processor keeps a store back for this long.
  has_membarrier = false;
  std::this_thread::sleep_for(std::chrono::milliseconds{10});
}

} // namespace

bool progress_lock::can_be_reserved() {
  return has_membarrier.load(std::memory_order_relaxed);
}

progress_lock::state progress_lock::set(state bits) {
  for (;;)
    if (const state seen = peek(); try_replace(seen, seen | bits))
      return seen;
}

progress_lock::state progress_lock::clear(state bits) {
  for (;;)
    if (const state seen = peek(); try_replace(seen, seen & ~bits))
      return seen;
}

[[gnu::noinline]] bool progress_lock::try_replace_shared(state seen, state next) {
  for (state found = seen;; found = seen) {
    // Not after the change, which may let another thread destroy the progress lock.
    if (lengthen_streak() && reserve())
      return try_replace(seen, next);
    if (word_.compare_exchange_strong(found, next, std::memory_order_acq_rel))
      return true;
    if (found != (seen | reserved))
      return false;
    end_reservation();
  }
}

// Returns true, and starts afresh, when the streak is long enough.
inline bool progress_lock::lengthen_streak() {
  std::uint32_t length = 1;
  if (last_thread_.load(std::memory_order_relaxed) == this_thread())
    length += streak_.load(std::memory_order_relaxed);
  else
    last_thread_.store(this_thread(), std::memory_order_relaxed);
  const bool long_enough = length >= streak_wanted_;
  streak_.store(long_enough ? 0 : length, std::memory_order_relaxed);
  return long_enough;
}

[[gnu::noinline]] bool progress_lock::reserve() {
  const std::unique_lock lock{mutex_, std::try_to_lock};
  if (!lock || is_reserved() || !can_be_reserved())
    return false;
  auto mine = std::ranges::find(reservations_, this_thread(), &reservation::thread);
  if (mine == reservations_.end()) {
    reservations_.emplace_front().thread = this_thread();
    mine = reservations_.begin();
  }
  word_.fetch_or(reserved, std::memory_order_acq_rel);
  owner_.store(&*mine, std::memory_order_release);
  return true;
}

[[gnu::noinline]] void progress_lock::end_reservation() {
  const std::lock_guard lock{mutex_};
  const reservation& owner = *owner_.exchange(&nobody_);
  if (&owner == &nobody_)
    return;
  // After this, the owner has either seen that it is none, or we see that it is changing the word.
  fence_all_threads();
  while (owner.changing.load(std::memory_order_acquire))
    std::this_thread::sleep_for(std::chrono::microseconds{1});
  word_.fetch_and(~reserved, std::memory_order_acq_rel);
}

} // namespace tutti::detail
