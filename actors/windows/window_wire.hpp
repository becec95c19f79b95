#pragma once

#include "actors/windows/window_link.hpp"

#include <tutti/detail/update.hpp>

// The bodies of window frames. `window_link.hpp` has their header.

namespace tutti::detail {

struct window_key_access {
  static constexpr std::uint32_t format = 1;

  static window_key make(process_id home, party_id id, std::uint64_t size) {
    window_key key;
    key.format_ = format;
    key.process_ = static_cast<std::uint32_t>(home);
    key.id_ = static_cast<std::uint64_t>(id);
    key.size_ = size;
    return key;
  }

  static bool well_formed(const window_key& key) { return key.format_ == format; }
  static process_id home(const window_key& key) { return process_id{key.process_}; }
  static party_id id(const window_key& key) { return party_id{key.id_}; }
};

/// Consecutive bytes of a window.
struct window_piece {
  std::uint64_t offset = 0;
  std::uint64_t length = 0;

  bool within(std::uint64_t size) const { return offset <= size && length <= size - offset; }
};

struct grant_body {
  /// Where the window lies, if the view may copy there directly or is in the same process. Else 0.
  std::uint64_t base = 0;
  /// Whether the view has been invited to map the memory, and under which `memory_key`.
  std::uint64_t invited = 0;
  std::uint64_t invitation = 0;
};

struct notice_body {
  window_piece put;
  std::uint64_t value = 0;
};

/// How many bytes of its frames, and of their answers, a view may have unanswered.
inline constexpr std::uint64_t window_credit = 512 << 10;

inline std::uint32_t detail_of(const update& how) {
  return how.code | std::uint32_t{how.type_code} << 8 | std::uint32_t{how.element_size} << 16;
}

inline update update_in(std::uint32_t detail) {
  return {static_cast<std::uint8_t>(detail), static_cast<std::uint8_t>(detail >> 8),
          static_cast<std::uint8_t>(detail >> 16)};
}

/// Takes a `T` off the front of `bytes`, if they hold one.
template <class T>
std::optional<T> take_from(byte_view& bytes) {
  if (bytes.size() < sizeof(T))
    return std::nullopt;
  const T value = load_element<T>(bytes.data());
  bytes = bytes.subspan(sizeof(T));
  return value;
}

} // namespace tutti::detail
