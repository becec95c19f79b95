#pragma once

#include "runtime/base/os.hpp"
#include "transports/ring/ring.hpp"

namespace tutti::detail::shm {

/// Has the pages of an outgoing ring's `bulk` made ahead of the writer, and frees them.
///
/// A page fault takes as long as ten messages, and both sides would take one for each page. Pages
/// that exist already are mapped in the reader many at a time. Each batch is about as large as all
/// that was written before, so a pair that says little holds little.
class ring_pages {
public:
  ring_pages() = default;
  explicit ring_pages(ring& outgoing) : bulk_(outgoing.bulk) {}

  /// Call it after a payload of `size` bytes that ends at `offset`.
  void note_written(std::size_t size, std::size_t offset) {
    if (written_ < ring::bulk_size && (written_ += size) >= next_batch_) [[unlikely]] {
      const auto batch = std::min(written_ + first_batch, bulk_.size() - offset);
      populate_pages(bulk_.subspan(offset, batch));
      next_batch_ = written_ + batch;
    }
  }

  void release() {
    release_shared_pages(bulk_);
    written_ = 0;
    next_batch_ = first_batch;
  }

private:
  static constexpr std::size_t first_batch = 2 << 10;

  std::span<std::byte> bulk_;
  /// Both count bytes since the last release.
  std::size_t written_ = 0;
  std::size_t next_batch_ = first_batch;
};

} // namespace tutti::detail::shm
