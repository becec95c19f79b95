#pragma once

#include <algorithm>
#include <new>
#include <utility>

namespace tutti::detail::mpi {

/// A free list of request objects for each thread, so that a nonblocking call allocates nothing.
struct request_cache {
  static constexpr std::size_t block_size = 56;

  struct block {
    block* next;
  };

  static void* allocate(std::size_t size);
  static void free(void* memory, std::size_t size) noexcept;
  static void free_slow(void* memory) noexcept;

  block* first;
  /// How many more blocks the list may take. It is 0 until the thread has arranged to free the list
  /// at its exit, and again after that.
  int capacity;
};

[[gnu::tls_model("initial-exec")]] inline constinit thread_local request_cache spare_requests{};

inline void* request_cache::allocate(std::size_t size) {
  if (size > block_size || spare_requests.first == nullptr) [[unlikely]]
    return ::operator new(std::max(size, block_size));
  ++spare_requests.capacity;
  return std::exchange(spare_requests.first, spare_requests.first->next);
}

inline void request_cache::free(void* memory, std::size_t size) noexcept {
  if (size > block_size)
    return ::operator delete(memory);
  if (spare_requests.capacity == 0) [[unlikely]]
    return free_slow(memory);
  --spare_requests.capacity;
  spare_requests.first = ::new (memory) block{spare_requests.first};
}

[[gnu::noinline]] inline void request_cache::free_slow(void* memory) noexcept {
  struct cleaner {
    cleaner() { spare_requests.capacity = 8192; }
    ~cleaner() {
      while (spare_requests.first != nullptr)
        ::operator delete(allocate(block_size));
      spare_requests.capacity = 0;
    }
  };
  thread_local const cleaner at_exit;
  ::operator delete(memory);
}

} // namespace tutti::detail::mpi
