#pragma once

#include <compare>
#include <cstdint>

namespace tutti::detail {

/// Names a call on all ranks alike.
class call_id {
public:
  enum class series : std::uint8_t { in_order, by_key, internal };

  call_id() = default;
  explicit call_id(std::uint64_t bits) : bits_(bits) {}
  call_id(series of, std::uint32_t number)
      : bits_(static_cast<std::uint64_t>(of) << 62 | std::uint64_t{number} << 30) {}

  series of() const { return static_cast<series>(bits_ >> 62); }
  std::uint32_t number() const { return static_cast<std::uint32_t>(bits_ >> 30); }
  std::uint64_t bits() const { return bits_; }

  /// The tag of a fragment's message. Both counts wrap round, but only long after the earlier
  /// messages with the same tag have been matched.
  std::uint64_t tag(std::uint32_t fragment) const { return bits_ | (fragment & 0xffff) << 14; }
  static std::uint64_t with_ordinal(std::uint64_t tag, std::uint32_t ordinal) {
    return tag | (ordinal & 0x3fff);
  }

  friend auto operator<=>(call_id, call_id) = default;

private:
  std::uint64_t bits_ = 0;
};

} // namespace tutti::detail
