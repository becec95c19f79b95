#pragma once

#include <cstddef>
#include <cstdint>

namespace tutti::detail {

/// One process of a job: its rank, and its incarnation, which counts the processes that had that
/// rank before. The first processes are incarnation 0, so their IDs equal their ranks.
enum class process_id : std::uint32_t {};

inline constexpr std::size_t most_ranks = 0xffff;
inline constexpr std::uint32_t last_incarnation = 0xffff;

/// A process that is not in the job yet, or one whose rank is not known.
inline constexpr process_id stranger{~std::uint32_t{0}};

constexpr process_id process_at(std::size_t rank, std::uint32_t incarnation = 0) {
  return process_id{incarnation << 16 | static_cast<std::uint32_t>(rank)};
}

/// The process's rank in the job, as an index.
constexpr std::size_t index_of(process_id process) {
  return static_cast<std::uint16_t>(process);
}

constexpr int rank_of(process_id process) {
  return static_cast<std::uint16_t>(process);
}

constexpr std::uint32_t incarnation_of(process_id process) {
  return static_cast<std::uint32_t>(process) >> 16;
}

/// Rank and incarnation together, as they go on the wire.
constexpr std::uint64_t number_of(process_id process) {
  return static_cast<std::uint32_t>(process);
}

} // namespace tutti::detail
