#pragma once

// What a message does with a layout, for a program to do in its own memory.

#include <tutti/layout.hpp>

#include <span>

namespace tutti {

/// Fills `packed` with the bytes that `shape` selects of `buffer`, after the first `skipped` of
/// them. It fails if the layout reaches beyond `buffer`, or selects too few bytes.
result<void> pack(const layout& shape, std::span<const std::byte> buffer,
                  std::span<std::byte> packed, byte_count skipped = {});

/// The reverse of `pack`.
result<void> unpack(const layout& shape, std::span<std::byte> buffer,
                    std::span<const std::byte> packed, byte_count skipped = {});

/// Whether the bytes that `shape` selects follow each other, so that packing is a plain copy.
bool is_one_run(const layout& shape);

/// Consecutive bytes of a buffer.
struct byte_run {
  /// Where the run starts, in bytes from the start of the buffer.
  std::size_t offset = 0;
  /// How many bytes the run has.
  std::size_t length = 0;
};

/// The bytes that `shape` selects, in their order and in the fewest runs. It fails if the layout
/// reaches beyond a buffer of that size.
result<std::vector<byte_run>> runs_of(const layout& shape, std::size_t buffer_size);

} // namespace tutti
