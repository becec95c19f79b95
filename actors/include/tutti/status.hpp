#pragma once

#include <tutti/types.hpp>

#include <optional>

namespace tutti {

/// Describes a message that was received or probed.
struct status {
  /// The sender's rank in the communicator.
  rank source;
  /// The tag that the message was sent with.
  tutti::tag tag;
  /// The size of the message as it was sent.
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
  /// The container that was given to the receive.
  Container data;
};

/// What `communicator::peek` has seen.
struct peek_result {
  /// The message that a probe would describe, if it has come.
  std::optional<status> message;
  /// If false, only a `probe` can tell: it might fail, or find a message that waits at its sender.
  bool conclusive = false;
};

/// The type of `any_source`.
struct any_source_t {};

/// Accepts a message from any rank.
inline constexpr any_source_t any_source;

/// The type of `any_tag`.
struct any_tag_t {};

/// Accepts a message with any tag.
inline constexpr any_tag_t any_tag;

// The filters are one word each: an `optional` is written in halves and read whole, which stalls.

/// One rank, or `any_source`.
class source_filter {
public:
  /// Accepts every rank.
  constexpr source_filter(any_source_t) {}
  /// Accepts only `source`.
  constexpr source_filter(rank source) : value_(source.value()) {}
  /// Accepts only the rank with this number.
  constexpr source_filter(int source) : value_(source) {}

  /// Whether this is `any_source`.
  constexpr bool is_any() const { return value_ == any; }

  /// The accepted rank. Do not call it if `is_any`.
  constexpr rank only() const { return static_cast<int>(value_); }

private:
  static constexpr std::int64_t any = INT64_MIN;
  std::int64_t value_ = any;
};

/// One tag, or `any_tag`.
class tag_filter {
public:
  /// Accepts every tag.
  constexpr tag_filter(any_tag_t) {}
  /// Accepts only `label`.
  constexpr tag_filter(tag label) : value_(label.value()) {}

  /// Whether this is `any_tag`.
  constexpr bool is_any() const { return value_ == any; }

  /// The accepted tag. Do not call it if `is_any`.
  constexpr tag only() const { return tag{static_cast<std::uint32_t>(value_)}; }

private:
  static constexpr std::int64_t any = -1;
  std::int64_t value_ = any;
};

} // namespace tutti
