#pragma once

#include "runtime/datatype/copy.hpp"
#include "runtime/datatype/packing.hpp"
#include "transports/interface/frame.hpp"

namespace tutti::detail {

/// The memory of one message: contiguous bytes, or a part of those that a layout selects.
struct region {
  std::byte* base = nullptr;
  std::uint64_t size = 0;
  /// Null if the bytes are contiguous. The region does not own the layout.
  const layout* shape = nullptr;
  /// Where the part starts within the layout's bytes.
  std::uint64_t start = 0;

  bool contiguous() const { return shape == nullptr; }

  region slice(std::uint64_t offset, std::uint64_t length) const {
    return contiguous() ? region{base + offset, length}
                        : region{base, length, shape, start + offset};
  }

  void read(std::uint64_t offset, std::span<std::byte> out) const {
    if (contiguous()) [[likely]]
      copy_bytes(out.data(), base + offset, out.size());
    else
      pack(*shape, base, start + offset, out);
  }

  void write(std::uint64_t offset, byte_view in) const {
    if (contiguous()) [[likely]]
      copy_bytes(base + offset, in.data(), in.size());
    else
      unpack(*shape, base, start + offset, in);
  }
};

} // namespace tutti::detail
