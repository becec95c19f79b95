#pragma once

#include <boost/circular_buffer.hpp>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

// Queues that allocate only while they grow, unlike `std::deque`.

namespace tutti::detail::rails {

template <class T>
class ring_queue : public boost::circular_buffer<T> {
public:
  ring_queue() : boost::circular_buffer<T>(least) {}

  T& add(T&& element) {
    if (this->full()) [[unlikely]]
      this->set_capacity(2 * this->capacity());
    this->push_back(std::move(element));
    return this->back();
  }

  bool has_grown() const { return this->capacity() > least; }

  void shrink() {
    if (this->empty())
      this->set_capacity(least);
  }

private:
  static constexpr std::size_t least = 8;
};

/// Memory for the copies of numbered frames, which are released in order.
class copy_queue {
public:
  std::span<std::byte> room_for(std::uint64_t number, std::size_t size) {
    if (blocks_.empty() || blocks_.back().size - blocks_.back().used < size) [[unlikely]]
      add_block(size);
    block& last = blocks_.back();
    last.end = number + 1;
    return {last.memory.get() + std::exchange(last.used, last.used + size), size};
  }

  void release_before(std::uint64_t number) {
    while (!blocks_.empty() && blocks_.front().end <= number) {
      blocks_.front().used = 0;
      if (blocks_.size() == 1)
        return;
      spare_.push_back(std::move(blocks_.front()));
      blocks_.pop_front();
    }
  }

  bool has_grown() const { return !blocks_.empty() && blocks_.back().size > smallest; }

  /// Frees all but the room for a few small frames. Every copy must have been released.
  void shrink() {
    spare_ = std::vector<block>{};
    if (!blocks_.empty() && blocks_.front().size > smallest)
      blocks_.clear();
    blocks_.shrink();
  }

private:
  static constexpr std::size_t smallest = 2 << 10;
  static constexpr std::size_t largest = 256 << 10;

  struct block {
    std::unique_ptr<std::byte[]> memory;
    std::size_t size = 0;
    std::size_t used = 0;
    /// The number after that of its last frame.
    std::uint64_t end = 0;
  };

  [[gnu::noinline]] void add_block(std::size_t least) {
    while (!spare_.empty() && spare_.back().size < least)
      spare_.pop_back();
    if (spare_.empty()) {
      const auto size =
          std::max(least, blocks_.empty() ? smallest : std::min(2 * blocks_.back().size, largest));
      spare_.push_back({std::make_unique_for_overwrite<std::byte[]>(size), size});
    }
    blocks_.add(std::move(spare_.back()));
    spare_.pop_back();
  }

  ring_queue<block> blocks_;
  std::vector<block> spare_;
};

} // namespace tutti::detail::rails
