#include "runtime/progress/progress_lock.hpp"

#include "runtime/base/waiting.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace tutti::detail {

namespace {

bool call_membarrier(int command) {
  return ::syscall(SYS_membarrier, command, 0, 0) == 0;
}

} // namespace

void progress_lock::offer_bias() {
  if ((word_.load(std::memory_order_relaxed) & biased) != 0 ||
      !call_membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED))
    return;
  const std::lock_guard guard{transition_};
  if (!is_biased())
    word_.fetch_or(biased, std::memory_order_relaxed);
}

[[gnu::noinline]] bool progress_lock::try_replace_slow(state seen, state next) {
  for (;;) {
    state found = word_.load(std::memory_order_acquire);
    if ((found & ~biased) != seen)
      return false;
    if (found == seen) {
      if (word_.compare_exchange_strong(found, next, std::memory_order_acq_rel))
        return true;
      continue;
    }
    const std::lock_guard guard{transition_};
    if (maker_ != __builtin_thread_pointer()) {
      end_bias();
    } else if (word_.compare_exchange_strong(found, next | biased, std::memory_order_acq_rel)) {
      owner_.store(maker_, std::memory_order_relaxed);
      return true;
    }
  }
}

// After the barrier, the owner either sees that the bias has ended, or is seen to be changing.
void progress_lock::end_bias() {
  if (owner_.exchange(nullptr) != nullptr) {
    // A filter of system calls may have come since the offer. No store stays unseen for this long.
    if (!call_membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED))
      std::this_thread::sleep_for(std::chrono::milliseconds{10});
    for (backoff wait = lock_backoff; changing_.load(std::memory_order_acquire);)
      wait.pause();
  }
  word_.fetch_and(~biased, std::memory_order_acq_rel);
}

} // namespace tutti::detail
