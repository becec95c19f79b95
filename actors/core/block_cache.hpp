#pragma once

#include "runtime/base/prefetch.hpp"

#include <array>
#include <cstddef>
#include <new>
#include <utility>

// Lets ASan see a use after free although the block has not gone back to the heap.
// The header's macros do nothing under the other sanitizers.
#if defined(TUTTI_SANITIZED)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
#endif

// The allocator of `pooled` objects. Each thread keeps free lists for a few sizes. Since one thread
// may free what another has made, threads exchange whole batches through a shared cache.

namespace tutti::detail::block_cache {

inline constexpr std::size_t granule = 64;
inline constexpr std::size_t size_classes = 8;

struct block {
  block* next;
};

/// Blocks come from `current`. The `reserve` is a full batch, so that a thread whose use hovers
/// round the end of a batch does not go to the shared cache each time.
struct free_list {
  block* current;
  block* reserve;
  int count;
  /// 0 until the thread has arranged to clean up, and again once it has.
  int capacity;
};

[[gnu::tls_model("initial-exec")]] inline constinit thread_local std::array<free_list, size_classes>
    free_lists{};

// These serve when the free list is empty or full, or there is none for that size.
void* allocate_slow(std::size_t size);
void free_slow(void* memory, std::size_t size) noexcept;

constexpr std::size_t class_of(std::size_t size) {
  return (size - 1) / granule;
}

constexpr std::size_t rounded(std::size_t size) {
  return (class_of(size) + 1) * granule;
}

inline void* allocate(std::size_t size) {
  if (class_of(size) >= size_classes || free_lists[class_of(size)].count == 0) [[unlikely]]
    return allocate_slow(size);
  free_list& mine = free_lists[class_of(size)];
  --mine.count;
  ASAN_UNPOISON_MEMORY_REGION(mine.current, rounded(size));
  return std::exchange(mine.current, mine.current->next);
}

/// Asks for the cache lines of the block that `allocate` would return.
inline void prefetch_next(std::size_t size) {
  const auto* const next = reinterpret_cast<const char*>(free_lists[class_of(size)].current);
  for (std::size_t done = 0; next != nullptr && done <= size; done += granule)
    prefetch_for_reading(next + done);
}

inline void free(void* memory, std::size_t size) noexcept {
  if (class_of(size) >= size_classes ||
      free_lists[class_of(size)].count == free_lists[class_of(size)].capacity) [[unlikely]]
    return free_slow(memory, size);
  free_list& mine = free_lists[class_of(size)];
  ++mine.count;
  mine.current = ::new (memory) block{mine.current};
  ASAN_POISON_MEMORY_REGION(mine.current + 1, rounded(size) - sizeof(block));
}

/// An inline version of `pooled`, for the objects on the path of every message.
struct client {
  static void* operator new(std::size_t size) { return allocate(size); }
  static void operator delete(void* memory, std::size_t size) noexcept { free(memory, size); }
};

} // namespace tutti::detail::block_cache
