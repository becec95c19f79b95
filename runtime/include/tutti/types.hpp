#pragma once

#include <chrono>
#include <compare>
#include <cstddef>
#include <cstdint>

namespace tutti {

/// A position in a communicator, from 0. An `int` converts to a rank, but not to a `tag`, so the
/// two cannot be swapped in a call.
class rank {
public:
  constexpr rank() = default;
  /// The rank `value`. The call that gets the rank checks its range.
  constexpr rank(int value) : value_(value) {}

  /// The position as a number.
  constexpr int value() const { return value_; }

  friend constexpr auto operator<=>(rank, rank) = default;

private:
  int value_ = 0;
};

/// The label by which a receive selects messages. Every 32-bit value is allowed.
class tag {
public:
  constexpr tag() = default;
  /// The tag `value`.
  constexpr explicit tag(std::uint32_t value) : value_(value) {}

  /// The tag as a number.
  constexpr std::uint32_t value() const { return value_; }

  friend constexpr auto operator<=>(tag, tag) = default;

private:
  std::uint32_t value_ = 0;
};

/// A size in bytes, as opposed to a number of elements.
class byte_count {
public:
  constexpr byte_count() = default;
  /// A size of `value` bytes.
  constexpr explicit byte_count(std::uint64_t value) : value_(value) {}

  /// The number of bytes.
  constexpr std::uint64_t value() const { return value_; }

  friend constexpr auto operator<=>(byte_count, byte_count) = default;

private:
  std::uint64_t value_ = 0;
};

/// How long an operation may take, counted from when it is posted. By default, for ever.
class deadline {
public:
  constexpr deadline() = default;
  /// Ends an operation `limit` after it is posted. `within` takes any duration type.
  constexpr explicit deadline(std::chrono::nanoseconds limit) : limit_(limit) {}

  /// The time allowed, or `nanoseconds::max()` if there is no limit.
  constexpr std::chrono::nanoseconds limit() const { return limit_; }
  /// Whether an operation may take for ever.
  constexpr bool never() const { return limit_ == std::chrono::nanoseconds::max(); }

private:
  std::chrono::nanoseconds limit_ = std::chrono::nanoseconds::max();
};

/// A deadline `limit` after the operation is posted.
template <class Rep, class Period>
constexpr deadline within(std::chrono::duration<Rep, Period> limit) {
  using seconds = std::chrono::duration<double>;
  if (seconds{limit} >= seconds{std::chrono::nanoseconds::max()})
    return {};
  return deadline{std::chrono::ceil<std::chrono::nanoseconds>(limit)};
}

} // namespace tutti
