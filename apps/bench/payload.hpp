#pragma once

// What the benchmarks send, and how they know that it arrived.

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <span>
#include <string>

namespace bench {

/// Ends this rank at once, and so the job. No figure is worth having after a failure.
[[noreturn]] inline void fail(const std::string& why) {
  std::fprintf(stderr, "benchmark failed: %s\n", why.c_str());
  std::_Exit(EXIT_FAILURE);
}

/// Buffers of one size that share no cache line. The first starts on a page, as do all that are
/// a page or longer. Small ones are packed: a page apart they would compete for one cache set.
template <class T = std::byte>
class buffers {
public:
  buffers(std::size_t count, std::size_t bytes)
      : length_(bytes / sizeof(T)), stride_(round_up(bytes, bytes < page ? cache_line : page)) {
    const auto total = round_up(count * stride_, page);
    memory_.reset(static_cast<T*>(std::aligned_alloc(page, total)));
    if (!memory_)
      fail("no memory for " + std::to_string(total) + " bytes of buffers");
    // Pages that were never written all map to one page of zeros, which is always in the cache.
    std::memset(memory_.get(), 1, total);
  }

  std::span<T> operator[](std::size_t index) const {
    return {memory_.get() + index * stride_ / sizeof(T), length_};
  }

private:
  static constexpr std::size_t cache_line = 64;
  static constexpr std::size_t page = 4096;

  static std::size_t round_up(std::size_t bytes, std::size_t unit) {
    return std::max(unit, (bytes + unit - 1) / unit * unit);
  }

  std::size_t length_;
  std::size_t stride_;
  std::unique_ptr<T, void (*)(void*)> memory_{nullptr, std::free};
};

/// How much of a message is written before it is sent, and read once it has come.
enum class coverage { ends, whole };

/// Calls `visit(offset, word, length)` for the covered parts of the message numbered `serial`.
/// A word depends on its place and on the message, so stale or misplaced bytes show.
template <coverage Cover, class Visit>
void for_each_word(std::size_t size, std::uint64_t serial, Visit visit) {
  constexpr std::size_t width = sizeof(std::uint64_t);
  constexpr std::uint64_t step = 0x9e3779b97f4a7c15;
  std::uint64_t word = (serial + 1) * 0xd1342543de82ef95;
  if constexpr (Cover == coverage::whole) {
    std::size_t offset = 0;
    for (; offset + width <= size; offset += width, word += step)
      visit(offset, word, width);
    if (offset < size)
      visit(offset, word, size - offset);
  } else if (size >= width) {
    visit(0, word, width);
    if (size >= 2 * width)
      visit(size - width, word + step, width);
  } else {
    visit(0, word, size);
  }
}

template <coverage Cover>
void write_message(std::span<std::byte> data, std::uint64_t serial) {
  for_each_word<Cover>(data.size(), serial,
                       [data](std::size_t offset, std::uint64_t word, std::size_t length) {
                         std::memcpy(data.data() + offset, &word, length);
                       });
}

template <coverage Cover>
void check_message(std::span<const std::byte> data, std::uint64_t serial) {
  std::uint64_t wrong = 0;
  for_each_word<Cover>(data.size(), serial,
                       [&](std::size_t offset, std::uint64_t word, std::size_t length) {
                         std::uint64_t got = word;
                         std::memcpy(&got, data.data() + offset, length);
                         wrong |= got ^ word;
                       });
  if (wrong != 0) [[unlikely]]
    fail("message " + std::to_string(serial) + ", of " + std::to_string(data.size()) +
         " bytes, is not what was sent");
}

} // namespace bench
