#pragma once

#include <tutti/reducer.hpp>

#include <cstddef>

namespace tutti::detail {

/// Combines `size` bytes of elements. `to` may be `left` or `right`, and none need be aligned.
using reduce_kernel = void (*)(std::byte* to, const std::byte* left, const std::byte* right,
                               std::size_t size);

reduce_kernel kernel_for(number_type type, reduction how);

constexpr std::size_t size_of(number_type type) {
  if (type >= number_type::f32)
    return type == number_type::f32 ? 4 : 8;
  return std::size_t{1} << static_cast<int>(type) % 4;
}

} // namespace tutti::detail
