#pragma once

#include <cstddef>
#include <cstring>

namespace tutti::detail {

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
    std::memcpy(to, from, size);
}

} // namespace tutti::detail
