#pragma once

// Buffers that hold a part for each rank. A plain one is cut into equal parts, in the order of the
// ranks. `in_parts` says where each part lies instead.

#include <tutti/buffers.hpp>

#include <vector>

namespace tutti {

namespace detail {

struct partition {
  std::vector<std::size_t> counts;
  std::vector<std::size_t> offsets;
  std::vector<layout> layouts;
};

} // namespace detail

/// A buffer with its parts. Made by `in_parts`.
template <class Buffer>
struct parted {
  /// The whole buffer.
  Buffer data;
  /// Where each rank's part lies in it.
  detail::partition parts;
};

/// Part i has `counts[i]` elements, and starts at element `offsets[i]`. Without offsets, the parts
/// follow each other. `data` is borrowed or owned as it would be alone.
template <detail::readable Buffer>
parted<Buffer> in_parts(Buffer&& data, std::vector<std::size_t> counts,
                        std::vector<std::size_t> offsets = {}) {
  return {std::forward<Buffer>(data), {std::move(counts), std::move(offsets), {}}};
}

/// Part i is what `layouts[i]` selects of `data`.
template <std::ranges::range Buffer>
parted<Buffer> in_laid_out_parts(Buffer&& data, std::vector<layout> layouts) {
  parted<Buffer> made{std::forward<Buffer>(data), {}};
  made.parts.layouts.swap(layouts);
  return made;
}

/// The type of `in_place`.
struct in_place_t {};

/// Stands for a collective's input, to say that the other buffer holds it.
inline constexpr in_place_t in_place{};

} // namespace tutti
