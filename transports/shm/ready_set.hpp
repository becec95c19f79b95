#pragma once

#include "transports/shm/memory_file.hpp"

#include <array>
#include <bit>

namespace tutti::detail::shm {

/// One cache line that a process shares with all its peers. A peer sets its bit there when it has
/// written to a channel that is not being polled. So polling costs the same for any number of quiet
/// peers, and only a process that sleeps needs a system call to be reached.
struct alignas(64) ready_set {
  /// With more channels than this, several share a bit.
  static constexpr std::uint32_t bit_count = 7 * 64;

  /// Null if the file cannot be mapped.
  static std::shared_ptr<ready_set> map(const unique_fd& file) {
    const auto mapped = map_shared_memory(file, {}, sizeof(ready_set));
    return mapped ? std::reinterpret_pointer_cast<ready_set>(mapped->base) : nullptr;
  }

  /// For a peer. Returns whether the owner sleeps. The owner sets `asleep` and then reads the bits,
  /// so one of the two sees the other.
  bool mark(std::uint32_t channel) {
    words[channel % bit_count / 64].fetch_or(std::uint64_t{1} << channel % 64);
    return asleep.load() != 0;
  }

  bool any() const {
    std::uint64_t all = 0;
    for (const auto& word : words)
      all |= word.load(std::memory_order_relaxed);
    return all != 0;
  }

  /// Calls `activate` with each channel below `count` that has its bit set. That returns whether
  /// the channel was not being polled yet. Clearing a bit takes the line from its peer, and would
  /// hold up the frame, so it is left to the next call.
  void take(std::size_t count, auto activate) {
    for (std::size_t index = 0; index < words.size(); ++index) {
      const auto found = words[index].load(std::memory_order_acquire);
      bool is_news = false;
      for (auto bits = found; bits != 0; bits &= bits - 1)
        for (auto channel = index * 64 + std::countr_zero(bits); channel < count;
             channel += bit_count)
          is_news |= activate(channel);
      if (found != 0 && !is_news)
        words[index].fetch_and(~found);
    }
  }

  std::atomic<std::uint64_t> asleep;
  std::array<std::atomic<std::uint64_t>, bit_count / 64> words;
};

static_assert(sizeof(ready_set) == 64);

} // namespace tutti::detail::shm
