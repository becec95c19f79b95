#pragma once

#include <tutti/transport_plugin.hpp>

#include <algorithm>

namespace tutti::plugin::ucx {

/// Copies of the messages that UCX takes back when its callback returns. A `std::pmr` arena would
/// add virtual calls to the path of every small message.
class arrival_arena {
public:
  /// The copy lasts until `clear`.
  byte_view add(const void* bytes, std::size_t size) {
    const auto* const first = static_cast<const std::byte*>(bytes);
    if (size > room_.size() - used_) [[unlikely]]
      return add_to_overflow({first, size});
    std::byte* const copy = room_.data() + used_;
    used_ += size;
    std::copy_n(first, size, copy);
    return {copy, size};
  }

  void clear() {
    used_ = 0;
    overflow_.clear();
  }

private:
  [[gnu::noinline]] byte_view add_to_overflow(byte_view bytes) {
    return overflow_.emplace_back(bytes.begin(), bytes.end());
  }

  std::vector<std::byte> room_ = std::vector<std::byte>(128 << 10);
  std::size_t used_ = 0;
  std::vector<std::vector<std::byte>> overflow_;
};

} // namespace tutti::plugin::ucx
