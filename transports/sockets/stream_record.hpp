#pragma once

#include "transports/interface/channel.hpp"

#include <memory>

namespace tutti::detail::tcp {

/// Stands before each payload in the byte stream.
struct record {
  enum class type : std::uint32_t { frame, put, tls_mismatch, same_host, frame_of_run };

  std::uint32_t size = 0;
  type kind = type::frame;
  /// For a put, `tag` is the key and `word` the offset.
  frame_header header;
};

inline record record_at(byte_view bytes) {
  record next;
  std::memcpy(&next, bytes.data(), sizeof next);
  return next;
}

/// Sent in the clear, before hanging up, to a caller whose setting `tls` differs from ours.
inline constexpr record tls_mismatch{.kind = record::type::tls_mismatch};

/// With `tls = auto`, this opens each stream that is not inside TLS. The dialer names its host,
/// since an address proves nothing: a proxy or a tunnel makes any caller look local.
inline record same_host_record(std::uint64_t host) {
  return {.kind = record::type::same_host, .header = {.word = host}};
}

/// The first byte of that record. Neither TLS nor a greeting starts with it.
inline constexpr std::byte same_host_opening{0};

inline constexpr std::byte tls_alert{21};
inline constexpr std::byte tls_handshake{22};

/// For the first two bytes of a stream. No frame of the handshake has a size that looks like this.
inline bool starts_like_tls(byte_view bytes) {
  return (bytes[0] == tls_alert || bytes[0] == tls_handshake) && bytes[1] == std::byte{3};
}

inline constexpr std::size_t max_frame = 64 << 10;
inline constexpr std::size_t max_put = 1 << 20;

/// Bytes that are added at one end and taken from the other. It starts with room for a handshake.
class stream_buffer {
public:
  bool is_small() const { return capacity_ == small; }

  /// Moves the bytes. The new memory is touched only when used.
  void grow() {
    auto larger = std::make_unique_for_overwrite<std::byte[]>(capacity_ = large);
    std::memcpy(larger.get(), memory_.get(), end_);
    memory_ = std::move(larger);
  }

  bool empty() const { return begin_ == end_; }
  std::span<std::byte> filled() const { return {memory_.get() + begin_, end_ - begin_}; }
  std::span<std::byte> spare() const { return {memory_.get() + end_, capacity_ - end_}; }

  void fill(std::size_t count) { end_ += count; }
  void consume(std::size_t count) { begin_ += count; }

  void compact() {
    if (begin_ != 0 && !empty())
      std::memmove(memory_.get(), memory_.get() + begin_, end_ - begin_);
    end_ -= std::exchange(begin_, 0);
  }

private:
  static constexpr std::size_t small = 2 * max_unproven_frame;
  static constexpr std::size_t large = 96 << 10;

  std::unique_ptr<std::byte[]> memory_ = std::make_unique_for_overwrite<std::byte[]>(small);
  std::size_t capacity_ = small;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

} // namespace tutti::detail::tcp
