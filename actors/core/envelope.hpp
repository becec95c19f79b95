#pragma once

#include "runtime/base/process_id.hpp"

#include <cstdint>

namespace tutti::detail {

/// A process's own number for one of its communicators. Never reused.
enum class context_id : std::uint32_t { world };

/// Each class has its own queues and credit, so that one cannot block another.
enum class traffic : std::uint8_t { user, collective, control };
inline constexpr std::size_t traffic_classes = 3;

/// What a message is matched by. In a receive, the peer and the tag may be wildcards.
struct envelope {
  static constexpr process_id any_peer = stranger;
  static constexpr std::uint64_t any_tag = ~std::uint64_t{0};

  /// Which wildcards there are, as two bits.
  using pattern = unsigned;
  static constexpr pattern patterns = 4;

  context_id context{};
  process_id peer{};
  std::uint64_t tag = 0;

  pattern wildcards() const { return (peer == any_peer ? 1U : 0U) | (tag == any_tag ? 2U : 0U); }

  bool accepts(const envelope& message) const {
    if (*this == message) [[likely]]
      return true;
    return context == message.context && (peer == message.peer || peer == any_peer) &&
           (tag == message.tag || tag == any_tag);
  }

  /// The envelope of a receive with those wildcards that accepts this message.
  envelope widened(pattern wild) const {
    return {context, (wild & 1) != 0 ? any_peer : peer, (wild & 2) != 0 ? any_tag : tag};
  }

  friend bool operator==(const envelope&, const envelope&) = default;

  friend std::uint64_t hash_bits(const envelope& key) {
    return key.tag + (std::uint64_t{static_cast<std::uint32_t>(key.context)} << 52) +
           (index_of(key.peer) << 32);
  }
};

} // namespace tutti::detail
