#pragma once

#include <tutti/types.hpp>

#include <optional>

namespace tutti {

/// Describes a message that was received or probed.
struct status {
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

/// One rank, or `any_source`.
struct source_filter {
  constexpr source_filter(any_source_t) {}
  constexpr source_filter(rank source) : only(source) {}
  constexpr source_filter(int source) : only(source) {}

  std::optional<rank> only;
};

/// One tag, or `any_tag`.
struct tag_filter {
  constexpr tag_filter(any_tag_t) {}
  constexpr tag_filter(tag label) : only(label) {}

  std::optional<tag> only;
};

} // namespace tutti
