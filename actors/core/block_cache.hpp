#pragma once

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

// The memory of `pooled` objects. Each thread keeps free blocks of a few sizes. Since one thread
// may free what another made, they trade whole batches through a shared depot.

namespace tutti::detail::block_cache {

inline constexpr std::size_t granule = 64;
inline constexpr std::size_t size_classes = 8;

struct block {
  block* next;
};

/// Hands out from `current`. With a full batch in reserve, hovering round a batch's end is cheap.
struct shelf {
  block* current;
  block* reserve;
  int count;
  /// 0 until the thread has arranged to clean up, and again once it has.
  int capacity;
};

[[gnu::tls_model(
    "initial-exec")]] inline constinit thread_local std::array<shelf, size_classes> shelves{};

// For when the shelf is empty or full, or there is none for that size.
void* allocate_slowly(std::size_t size);
void free_slowly(void* memory, std::size_t size) noexcept;

constexpr std::size_t class_of(std::size_t size) {
  return (size - 1) / granule;
}

constexpr std::size_t rounded(std::size_t size) {
  return (class_of(size) + 1) * granule;
}

inline void* allocate(std::size_t size) {
  if (class_of(size) >= size_classes || shelves[class_of(size)].count == 0) [[unlikely]]
    return allocate_slowly(size);
  shelf& mine = shelves[class_of(size)];
  --mine.count;
  ASAN_UNPOISON_MEMORY_REGION(mine.current, rounded(size));
  return std::exchange(mine.current, mine.current->next);
}

inline void free(void* memory, std::size_t size) noexcept {
  if (class_of(size) >= size_classes ||
      shelves[class_of(size)].count == shelves[class_of(size)].capacity) [[unlikely]]
    return free_slowly(memory, size);
  shelf& mine = shelves[class_of(size)];
  ++mine.count;
  mine.current = ::new (memory) block{mine.current};
  ASAN_POISON_MEMORY_REGION(mine.current + 1, rounded(size) - sizeof(block));
}

/// `pooled`, inline, for the objects on the path of every message.
struct client {
  static void* operator new(std::size_t size) { return allocate(size); }
  static void operator delete(void* memory, std::size_t size) noexcept { free(memory, size); }
};

} // namespace tutti::detail::block_cache
