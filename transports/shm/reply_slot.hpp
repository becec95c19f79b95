#pragma once

#include "runtime/base/memcheck.hpp"
#include "transports/ring/ring.hpp"

namespace tutti::detail::shm {

/// One cell that both sides write, beside their rings. Whoever took the last frame out of it may
/// put the next one in.
///
/// A ring's cell crosses between the caches twice for a frame: to the writer, and back to the
/// reader. This one is with the writer already, since it brought the frame that is being answered.
/// It is used only while the two sides take turns, as both must poll it.
class reply_slot {
public:
  reply_slot() = default;
  /// Zeroed memory reads as a frame of side 0 that side 1 has taken. Under valgrind it is never
  /// free, since padding that we wrote would make the peer's answer count as uninitialised.
  reply_slot(ring::cell& shared, std::uint32_t side)
      : cell_(&shared), side_(side), ours_(side == 1), leases_(memcheck::running() ? 1 : 0) {}

  bool is_free() const { return ours_ && leases_ == 0; }

  /// Needs `is_free`. In the channel's order, the frame follows the first `after` of our ring.
  void write(const frame_header& header, byte_view payload, ring::label about,
             std::uint32_t after) {
    ours_ = false;
    copy_small(cell_->payload.data(), payload.data(), payload.size());
    cell_->publish(header, about, mark(after, side_));
  }

  /// Whether it holds a frame that follows the first `after` of the peer's ring.
  bool has_frame(std::uint32_t after) const {
    return !ours_ && cell_->number.load(std::memory_order_acquire) == mark(after, 1 - side_);
  }

  /// Hands that frame to `take`. Returns false if the writer broke the rules.
  bool read(const auto& take) {
    ours_ = true;
    prefetch_for_writing(cell_);
    const ring::label label = cell_->label;
    const std::size_t size = label.size;
    seen_ = label.seen;
    if (size > least_max_short) [[unlikely]]
      return false;
    take(frame{cell_->header, {cell_->payload.data(), size}, leases_});
    return true;
  }

  /// The `ring::label::seen` of the last frame that was read.
  std::uint8_t seen() const { return seen_; }

private:
  static std::uint32_t mark(std::uint32_t after, std::uint32_t writer) {
    return 2 * after + writer;
  }

  ring::cell* cell_ = nullptr;
  std::uint32_t side_ = 0;
  bool ours_ = false;
  std::uint8_t seen_ = 0;
  int leases_ = 0;
};

} // namespace tutti::detail::shm
