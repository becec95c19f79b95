#pragma once

#include <cstddef>
#include <new>

namespace tutti::detail {

/// A base for small objects that come and go with every message. Their memory is recycled, so a
/// warm program does not call the heap. Any thread may make or destroy them.
struct pooled {
  static void* operator new(std::size_t size);
  static void operator delete(void* block, std::size_t size) noexcept;

  static void* operator new(std::size_t size, std::align_val_t alignment) {
    return ::operator new(size, alignment);
  }
  static void operator delete(void* block, std::align_val_t alignment) noexcept {
    ::operator delete(block, alignment);
  }
};

} // namespace tutti::detail
