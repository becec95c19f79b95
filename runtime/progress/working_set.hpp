#pragma once

#include "runtime/base/prefetch.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace tutti::detail {

/// The memory that a small message passes through, for a program whose calls are far apart.
///
/// Such a program finds little of it in the cache. Each actor is reached through the one before, so
/// the misses would follow each other; with this list, they are all on their way at once. The
/// progress thread makes it while the program is away. A stale address does no harm.
class working_set {
public:
  // -- Any thread ---------------------------------------------------------------------------------

  /// For the first send after a wait. The rest would hold the message up, and can come as it
  /// travels.
  bool fetch_for_sending() {
    if (due_.load(std::memory_order_relaxed) != part::all) [[likely]]
      return false;
    due_.store(part::rest, std::memory_order_relaxed);
    prefetch_for_writing(outbound_.load(std::memory_order_relaxed));
    fetch(0, for_sending_.load(std::memory_order_relaxed));
    return true;
  }

  /// For the first receive after a wait. Both return whether they prefetched anything.
  bool fetch_all() {
    if (due_.load(std::memory_order_relaxed) == part::none) [[likely]]
      return false;
    fetch_for_sending();
    due_.store(part::none, std::memory_order_relaxed);
    fetch(for_sending_.load(std::memory_order_relaxed), size_.load(std::memory_order_relaxed));
    return true;
  }

  void note_wait() {
    due_.store(listed_.load(std::memory_order_relaxed), std::memory_order_relaxed);
  }

  // -- The progress thread ------------------------------------------------------------------------

  void clear() {
    size_.store(0, std::memory_order_relaxed);
    listed_.store(part::none, std::memory_order_relaxed);
  }

  /// What has been added so far is what a send passes through.
  void end_part_for_sending() {
    for_sending_.store(size_.load(std::memory_order_relaxed), std::memory_order_relaxed);
    listed_.store(part::all, std::memory_order_relaxed);
  }

  /// Adds the bytes from `first` up to `end`, as far as there is room.
  void add_range(const void* first, const void* end) {
    if (first >= end)
      return;
    std::size_t size = size_.load(std::memory_order_relaxed);
    for (const char* next = static_cast<const char*>(first) - offset_of(first);
         next < end && size < most_lines; next += line)
      if (size == 0 || lines_[size - 1].load(std::memory_order_relaxed) != next)
        store_if_new(lines_[size++], next);
    size_.store(static_cast<std::uint8_t>(size), std::memory_order_relaxed);
  }

  /// Names the line of shared memory that the next frame goes to. It has to be taken from the
  /// peer's cache, which takes longest, and so starts first.
  template <class T>
  void set_outbound(const T& cell) {
    outbound_.store(&cell, std::memory_order_relaxed);
  }

  template <class T>
  void add(const T& object) {
    add_range(&object, &object + 1);
  }

  /// Adds an object up to `end`, and the start of its table of virtual functions.
  template <class T>
  void add_virtual(const T& object, const void* end) {
    static_assert(std::is_polymorphic_v<T>);
    const void* const start = &object;
    const char* table = nullptr;
    std::memcpy(static_cast<void*>(&table), start, sizeof table);
    add_range(start, end);
    add_range(table, table + line);
  }

private:
  static constexpr std::size_t line = 64;
  static constexpr std::size_t per_round = 8;
  static constexpr std::size_t most_lines = 112;

  enum class part : std::uint8_t { none, rest, all };

  // The branch predictor is cold too, so there are few rounds. The last may run past the end.
  void fetch(std::size_t first, std::size_t end) const {
    for (; first < end; first += per_round)
#pragma GCC unroll 8
      for (std::size_t i = 0; i < per_round; ++i)
        prefetch_for_reading(lines_[first + i].load(std::memory_order_relaxed));
  }

  static std::size_t offset_of(const void* address) {
    return reinterpret_cast<std::uintptr_t>(address) % line;
  }

  /// The list is mostly as it was, and a store would take its line from the program's cache.
  static void store_if_new(std::atomic<const char*>& entry, const char* address) {
    if (entry.load(std::memory_order_relaxed) != address)
      entry.store(address, std::memory_order_relaxed);
  }

  /// What the next calls are to fetch, and what those after the next wait are.
  std::atomic<part> due_{part::none};
  std::atomic<part> listed_{part::none};
  std::atomic<std::uint8_t> for_sending_{0};
  std::atomic<std::uint8_t> size_{0};
  std::atomic<const void*> outbound_{this};
  std::array<std::atomic<const char*>, most_lines + per_round> lines_{};
};

} // namespace tutti::detail
