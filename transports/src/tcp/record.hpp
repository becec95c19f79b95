#pragma once

#include "frame.hpp"

#include <memory>

namespace tutti::detail::tcp {

/// Stands before each payload in the byte stream.
struct record {
  enum class type : std::uint32_t { frame, put };

  std::uint32_t size = 0;
  type kind = type::frame;
  /// For a put, `tag` is the key and `word` the offset.
  frame_header header;
};

inline constexpr std::size_t max_frame = 64 << 10;
inline constexpr std::size_t max_put = 1 << 20;

/// Bytes that are added at one end and taken from the other. Memory is touched only when used.
class stream_buffer {
public:
  static constexpr std::size_t capacity = 96 << 10;

  bool empty() const { return begin_ == end_; }
  std::span<std::byte> filled() const { return {memory_.get() + begin_, end_ - begin_}; }
  std::span<std::byte> spare() const { return {memory_.get() + end_, capacity - end_}; }

  void fill(std::size_t count) { end_ += count; }
  void consume(std::size_t count) { begin_ += count; }

  void compact() {
    if (begin_ != 0 && !empty())
      std::memmove(memory_.get(), memory_.get() + begin_, end_ - begin_);
    end_ -= std::exchange(begin_, 0);
  }

private:
  std::unique_ptr<std::byte[]> memory_ = std::make_unique_for_overwrite<std::byte[]>(capacity);
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

} // namespace tutti::detail::tcp
