#pragma once

#include <tutti/detail/collective_kind.hpp>

#include <array>
#include <bitset>
#include <span>
#include <string_view>
#include <vector>

// The names and rules with which settings choose algorithms and providers. The code that they name
// is in `collectives/`.

namespace tutti::detail {

enum class algorithm : std::uint8_t {
  dissemination,
  binomial,
  linear,
  recursive_doubling,
  reduce_scatter_allgather,
  ring,
  bruck,
  pairwise,
};

/// By rising priority.
enum class provider_id : std::uint8_t { flat, shared, hierarchical, offload };

inline constexpr auto collective_names = std::to_array<std::string_view>(
    {"barrier", "broadcast", "reduce", "allreduce", "scan", "exscan", "gather", "scatter",
     "allgather", "alltoall", "reduce_scatter", "gatherv", "scatterv", "allgatherv", "alltoallv",
     "reduce_scatterv"});

inline constexpr auto algorithm_names =
    std::to_array<std::string_view>({"dissemination", "binomial", "linear", "recursive_doubling",
                                     "reduce_scatter_allgather", "ring", "bruck", "pairwise"});

inline constexpr auto provider_names =
    std::to_array<std::string_view>({"flat", "shared", "hierarchical", "offload"});

constexpr std::size_t index_of(collective_kind kind) {
  return static_cast<std::size_t>(kind);
}

constexpr std::string_view name_of(collective_kind kind) {
  return collective_names[index_of(kind)];
}

constexpr std::string_view name_of(algorithm choice) {
  return algorithm_names[static_cast<std::size_t>(choice)];
}

constexpr std::string_view name_of(provider_id provider) {
  return provider_names[static_cast<std::size_t>(provider)];
}

using collective_set = std::bitset<collective_names.size()>;

/// A line of the table that chooses algorithms. The first line that fits a call wins.
struct algorithm_rule {
  collective_kind kind;
  algorithm choice;
  /// The size in bytes of the data, or of one rank's part where it has parts.
  std::uint64_t least_size = 0;
  int least_ranks = 1;
};

/// The algorithms that a setting may name for a collective.
inline std::vector<algorithm> algorithms_for(collective_kind kind) {
  using enum collective_kind;
  using enum algorithm;
  switch (kind) {
  case barrier:
    return {dissemination};
  case broadcast:
    return {binomial, ring};
  case reduce:
    return {binomial};
  case allreduce:
    return {reduce_scatter_allgather, ring, recursive_doubling};
  case scan:
  case exscan:
    return {recursive_doubling};
  case gather:
  case scatter:
    return {linear, binomial};
  case allgather:
    return {ring, bruck};
  case alltoall:
    return {pairwise, bruck};
  case reduce_scatter:
  case reduce_scatterv:
    return {ring, pairwise};
  case gatherv:
  case scatterv:
    return {linear};
  case allgatherv:
    return {ring};
  case alltoallv:
    return {pairwise};
  }
  return {};
}

/// What the settings allow one provider.
struct provider_rule {
  collective_set off;
  int least_ranks = 1;
};

using provider_rules = std::array<provider_rule, provider_names.size()>;

} // namespace tutti::detail
