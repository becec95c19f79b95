#pragma once

#include <tutti/types.hpp>

namespace tutti {

namespace detail {
struct window_key_access;
} // namespace detail

/// Names a window to the processes of its job. It is a plain value: send it in a tagged message or
/// in an actor's, or put it into another window. No two windows ever have the same key.
class window_key {
public:
  /// Names no window.
  constexpr window_key() = default;

  /// The rank in the job of the process that has the memory.
  constexpr rank home() const { return static_cast<std::uint16_t>(process_); }
  /// The size of the window.
  constexpr byte_count size() const { return byte_count{size_}; }

  /// Keys are equal if they name the same window. Their order has no meaning.
  friend constexpr auto operator<=>(const window_key&, const window_key&) = default;

private:
  friend struct detail::window_key_access;

  /// 0 in a key that names no window.
  std::uint32_t format_ = 0;
  std::uint32_t process_ = 0;
  std::uint64_t id_ = 0;
  std::uint64_t size_ = 0;
};

/// Tells the owner of a window that a put has landed.
struct put_notice {
  window_key window;        ///< The window that was written.
  rank source;              ///< The writer's rank in the job.
  std::uint64_t offset = 0; ///< The offset that was given to `put_with_notice`.
  byte_count size;          ///< How many bytes the put brought.
  std::uint64_t value = 0;  ///< The value that was given to `put_with_notice`.
};

} // namespace tutti
