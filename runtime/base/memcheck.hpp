#pragma once

#include <cstddef>
#include <span>

#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#else
#define VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(address, size) ((void)(address), (void)(size))
#define RUNNING_ON_VALGRIND 0
#define VALGRIND_DISABLE_ERROR_REPORTING
#define VALGRIND_ENABLE_ERROR_REPORTING
#endif

// Tells valgrind what it cannot see for itself. Without valgrind, each costs a few instructions.

namespace tutti::detail::memcheck {

inline bool running() {
  return RUNNING_ON_VALGRIND != 0;
}

/// Marks memory as defined that another process or an adapter has written, or may write at any
/// time.
inline void written_from_outside(std::span<const std::byte> memory) {
  (void)VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(memory.data(), memory.size());
}

/// Silences valgrind during a call that only passes users' bytes on. A correct program may send
/// bytes that it has never set, such as the padding of a struct.
class ignore_undefined_bytes {
public:
  ignore_undefined_bytes() { VALGRIND_DISABLE_ERROR_REPORTING; }
  ignore_undefined_bytes(const ignore_undefined_bytes&) = delete;
  ignore_undefined_bytes& operator=(const ignore_undefined_bytes&) = delete;
  ~ignore_undefined_bytes() { VALGRIND_ENABLE_ERROR_REPORTING; }
};

} // namespace tutti::detail::memcheck
