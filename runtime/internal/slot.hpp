#pragma once

#include <cstddef>
#include <cstdint>

namespace tutti::detail {

/// A process's place in its job. A rank, by contrast, is a position in one communicator.
enum class slot : std::uint32_t {};

constexpr std::size_t index_of(slot place) {
  return static_cast<std::size_t>(place);
}

/// One process. A later one in the same slot has another incarnation.
struct process_id {
  slot place{};
  std::uint32_t incarnation = 0;

  friend bool operator==(process_id, process_id) = default;
};

} // namespace tutti::detail
