#pragma once

#include "runtime/datatype/vector_level.hpp"

#include <cstddef>
#include <cstring>

namespace tutti::detail {

/// Whether `rep movsb`, to which glibc's `memcpy` and the kernel turn, is the best way to copy a
/// lot. Intel's does not fetch the lines that it overwrites. Zen 3's is several times slower than
/// vectors between two cores at some alignments.
inline bool string_copies_are_quick() {
#if defined(__x86_64__)
  return __builtin_cpu_is("intel");
#else
  return false;
#endif
}

/// Copies at least 32 bytes, with `rep movsb` or with the widest vectors that the CPU has.
void copy_large(std::byte* to, const std::byte* from, std::size_t size);

using copy_kernel = void (*)(std::byte* to, const std::byte* from, std::size_t size);

copy_kernel best_copy_kernel(vector_level level = vector_level_of_this_cpu());

/// A kernel with non-temporal stores, which bypass the caches but are still ordered before later
/// stores. It takes at least 128 bytes.
copy_kernel best_streaming_kernel(vector_level level = vector_level_of_this_cpu());

/// Copies `Width` to twice `Width` bytes as two moves that may overlap.
template <std::size_t Width>
inline void copy_ends(std::byte* to, const std::byte* from, std::size_t size) {
  std::memcpy(to, from, Width);
  std::memcpy(to + size - Width, from + size - Width, Width);
}

/// Copies at most 32 bytes.
inline void copy_small(std::byte* to, const std::byte* from, std::size_t size) {
  if (size >= 8 && size <= 16) [[likely]]
    copy_ends<8>(to, from, size);
  else if (size > 16)
    copy_ends<16>(to, from, size);
  else if (size >= 4)
    copy_ends<4>(to, from, size);
  else if (size >= 2)
    copy_ends<2>(to, from, size);
  else if (size == 1)
    *to = *from;
}

/// Copies between ranges that do not overlap. Null pointers are fine when `size` is 0.
inline void copy_bytes(std::byte* to, const std::byte* from, std::size_t size) {
  if (size <= 32) [[likely]]
    copy_small(to, from, size);
  else
    copy_large(to, from, size);
}

} // namespace tutti::detail
