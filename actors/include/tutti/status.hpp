#pragma once

#include <tutti/types.hpp>

namespace tutti {

/// Describes a message that was received or probed.
struct status {
  /// In the communicator.
  rank source;
  tutti::tag tag;
  byte_count size;

  /// The size in objects of type `T`.
  template <class T>
  std::size_t count() const {
    return size.value() / sizeof(T);
  }
};

/// The result of a receive into a container that was moved in. The container keeps its size;
/// `size` says how much of it was filled.
template <class Container>
struct received : status {
  Container data;
};

/// Accepts a message from any rank.
inline constexpr struct any_source_t {
} any_source;

/// Accepts a message with any tag.
inline constexpr struct any_tag_t {
} any_tag;

// The filters are one word each: an `optional` is written in halves and read whole, which stalls.

/// One rank, or `any_source`.
class source_filter {
public:
  constexpr source_filter(any_source_t) {}
  constexpr source_filter(rank source) : value_(source.value()) {}
  constexpr source_filter(int source) : value_(source) {}

  constexpr bool is_any() const { return value_ == any; }

  /// Unless `is_any`.
  constexpr rank only() const { return static_cast<int>(value_); }

private:
  static constexpr std::int64_t any = INT64_MIN;
  std::int64_t value_ = any;
};

/// One tag, or `any_tag`.
class tag_filter {
public:
  constexpr tag_filter(any_tag_t) {}
  constexpr tag_filter(tag label) : value_(label.value()) {}

  constexpr bool is_any() const { return value_ == any; }

  /// Unless `is_any`.
  constexpr tag only() const { return tag{static_cast<std::uint32_t>(value_)}; }

private:
  static constexpr std::int64_t any = -1;
  std::int64_t value_ = any;
};

} // namespace tutti
