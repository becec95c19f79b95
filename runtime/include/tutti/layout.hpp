#pragma once

#include <tutti/error.hpp>

#include <cstddef>
#include <memory>
#include <vector>

namespace tutti {

namespace detail {
struct layout_node;
} // namespace detail

/// Which bytes of a buffer make up a message, and in which order. Offsets and strides are in
/// bytes. Layouts nest, are immutable and are cheap to copy. One whose size or reach overflows 64
/// bits fails the operation that it is given to.
class layout {
public:
  struct field;

  /// No bytes.
  layout() = default;

  /// One run of bytes.
  static layout contiguous(byte_count size);

  /// One run of `count` objects.
  template <class T>
  static layout of(std::size_t count = 1) {
    return strided(count, sizeof(T), contiguous(byte_count{sizeof(T)}));
  }

  /// `count` times `element`, each `stride` bytes after the one before.
  static layout strided(std::size_t count, std::ptrdiff_t stride, const layout& element);

  /// `element` once at each of `offsets`.
  static layout indexed(const std::vector<std::ptrdiff_t>& offsets, const layout& element);

  /// Different layouts, each at its own offset.
  static layout structure(const std::vector<field>& fields);

  /// The size of the message, without the gaps.
  byte_count size() const;

private:
  friend struct detail::layout_node;
  std::shared_ptr<const detail::layout_node> root_;
};

/// One member of a `layout::structure`.
struct layout::field {
  /// Where the member starts, in bytes from the start of the structure.
  std::ptrdiff_t offset = 0;
  /// The member's bytes, counted from `offset`.
  layout shape;
};

} // namespace tutti
