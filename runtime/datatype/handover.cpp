#include "runtime/datatype/handover.hpp"

#include "runtime/base/clock.hpp"

#include <algorithm>
#include <atomic>

namespace tutti::detail {

namespace {

/// Until the stores have arrived, and not just until they have been issued.
duration time_copy(copy_kernel copy, std::byte* to, const std::byte* from, std::size_t size) {
  const auto start = std::chrono::steady_clock::now();
  copy(to, from, size);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  return std::chrono::steady_clock::now() - start;
}

void copy_streaming(std::byte* to, const std::byte* from, std::size_t size) {
  static const copy_kernel best = best_streaming_kernel();
  best(to, from, size);
}

} // namespace

void handover::copy_much(std::byte* to, const std::byte* from, std::size_t size) {
  if (--until_trial_ == 0) [[unlikely]]
    try_both(to, from, size);
  else if (streaming_)
    copy_streaming(to, from, size);
  else
    copy_large(to, from, size);
}

// Each way gets a part of one copy, so that both find the caches alike.
void handover::try_both(std::byte* to, const std::byte* from, std::size_t size) {
  constexpr std::size_t largest_part = 4 << 10;
  const std::size_t part = std::min(size / 128 * 64, largest_part);
  const auto plain = time_copy(copy_large, to, from, part);
  const auto streamed = time_copy(copy_streaming, to + part, from + part, part);
  // Streaming must win clearly, since it leaves the reader a longer way.
  streaming_ = 4 * plain > 7 * streamed;
  until_trial_ = copies_between_trials;
  copy(to + 2 * part, from + 2 * part, size - 2 * part);
}

} // namespace tutti::detail
