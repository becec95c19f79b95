#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <utility>

namespace tutti::detail {

static_assert(std::endian::native == std::endian::little, "structs go on the wire as they are");

using byte_view = std::span<const std::byte>;

/// The header of every frame. Transports carry it without looking at it.
struct frame_header {
  std::uint8_t kind = 0;
  std::uint8_t traffic = 0;
  /// Used only by a multi-rail channel: how many more units of this rail have been received.
  std::uint16_t receipt = 0;
  std::uint32_t context = 0;
  std::uint64_t tag = 0;
  std::uint64_t word = 0;

  /// The first four fields are stored as one word. A header is mostly copied just after it was
  /// made, and a load that is wider than those stores would wait for them to reach the cache.
  static frame_header in_words(std::uint8_t kind, std::uint8_t traffic, std::uint32_t context,
                               std::uint64_t tag, std::uint64_t word) {
    const auto first = kind | std::uint64_t{traffic} << 8 | std::uint64_t{context} << 32;
    frame_header made{.tag = tag, .word = word};
    std::memcpy(static_cast<void*>(&made), &first, sizeof first);
    return made;
  }

  void assign_in_words(const frame_header& fresh) {
    std::memcpy(static_cast<void*>(this), &fresh, offsetof(frame_header, tag));
    tag = fresh.tag;
    word = fresh.word;
  }
};

/// A received frame: a lease on the transport's buffer, which is not reused while the lease lives.
/// It must not outlive its channel.
class frame {
public:
  frame(const frame_header& header, byte_view payload, int& leases)
      : header_(header), data_(payload.data()), size_(payload.size()), leases_(&leases) {
    ++leases;
  }
  frame(frame&& other) noexcept
      : header_(other.header_), data_(other.data_), size_(other.size_),
        leases_(std::exchange(other.leases_, nullptr)) {}
  frame& operator=(frame&&) = delete;
  ~frame() {
    if (leases_ != nullptr)
      --*leases_;
  }

  const frame_header& header() const { return header_; }
  byte_view payload() const { return {data_, size_}; }

  /// The payload as a `T`, if it has that size.
  template <class T>
  std::optional<T> as() const {
    if (size_ != sizeof(T))
      return std::nullopt;
    T value;
    std::memcpy(&value, data_, sizeof value);
    return value;
  }

private:
  frame_header header_;
  const std::byte* data_;
  std::size_t size_;
  int* leases_;
};

template <class T>
byte_view bytes_of(const T& value) {
  static_assert(std::has_unique_object_representations_v<T>, "padding must not reach a peer");
  return std::as_bytes(std::span{&value, 1});
}

} // namespace tutti::detail
