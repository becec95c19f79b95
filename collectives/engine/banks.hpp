#pragma once

#include <boost/container/small_vector.hpp>

#include <cstdint>

namespace tutti::detail {

/// Allocates staging memory from a fixed number of banks, which are filled with buffers in turn.
/// One filling of a bank is a round. Ranks that ask for the same sizes in the same order get the
/// same buffers. It deals only in offsets, and holds no memory itself.
class banks {
public:
  static constexpr std::uint32_t buffers_per_bank = 256;
  static constexpr std::uint64_t alignment = 64;

  struct buffer {
    std::uint64_t round;
    /// From the start of the first bank.
    std::uint64_t offset;
    std::uint32_t bank;
    /// Counts through the buffers of all banks.
    std::uint32_t number;
  };

  banks(std::size_t count, std::uint64_t size) : size_(size), in_use_(count) {}

  /// Takes a buffer of at most a bank's size. Returns false until the next bank is recycled.
  bool take(std::uint64_t size, buffer& taken) {
    if (taken_ == buffers_per_bank || filled_ + size > size_) [[unlikely]] {
      ++round_;
      bank_ = static_cast<std::uint32_t>(round_ % in_use_.size());
      taken_ = 0;
      filled_ = 0;
      count_drained();
    }
    if (recycled_ < awaited()) [[unlikely]]
      return false;
    ++in_use_[bank_];
    taken = next();
    ++taken_;
    filled_ += (size + alignment - 1) / alignment * alignment;
    return true;
  }

  /// Leaves the rest of the present bank unused, if at least `least` bytes of it are filled.
  void end_round_after(std::uint64_t least) {
    if (filled_ >= least)
      taken_ = buffers_per_bank;
  }

  /// The buffer that `take` gives, if the present bank has room.
  buffer next() const {
    return {round_, bank_ * size_ + filled_, bank_, bank_ * buffers_per_bank + taken_};
  }

  void release(const buffer& done) {
    if (--in_use_[done.bank] == 0 && drained_ != round_)
      count_drained();
  }

  /// How many rounds are over, with all their buffers released.
  std::uint64_t drained() const { return drained_; }

  /// How many rounds must have been recycled for the next buffer.
  std::uint64_t awaited() const {
    return round_ < in_use_.size() ? 0 : round_ + 1 - in_use_.size();
  }

  /// Says that everybody who uses the memory has drained so many rounds.
  void recycle(std::uint64_t rounds) { recycled_ = rounds; }
  std::uint64_t recycled() const { return recycled_; }

private:
  void count_drained() {
    while (drained_ < round_ && in_use_[drained_ % in_use_.size()] == 0)
      ++drained_;
  }

  std::uint64_t size_;
  boost::container::small_vector<std::uint32_t, 2> in_use_;
  std::uint64_t round_ = 0;
  std::uint64_t filled_ = 0;
  std::uint32_t bank_ = 0;
  std::uint32_t taken_ = 0;
  std::uint64_t drained_ = 0;
  std::uint64_t recycled_ = 0;
};

} // namespace tutti::detail
