#pragma once

#include <tutti/detail/collective_kind.hpp>

#include <array>
#include <bitset>
#include <string>
#include <string_view>
#include <utility>

// The names and rules with which settings choose algorithms and providers. The code that they name
// is in `collectives/`.

namespace tutti::plugin {
struct algorithm;
}

namespace tutti::detail {

/// A setting names a user's plug-in with this in front, so that a misspelt word stays an error.
inline constexpr char plugin_mark = '@';
inline constexpr std::size_t longest_plugin_name = 31;

enum class algorithm : std::uint8_t {
  dissemination,
  binomial,
  linear,
  recursive_doubling,
  reduce_scatter_allgather,
  ring,
  bruck,
  pairwise,
  of_plugin,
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
  /// For `algorithm::of_plugin`. A node sets `loaded` as it starts.
  std::array<char, longest_plugin_name + 1> plugin_name{};
  const plugin::algorithm* loaded = nullptr;
};

/// As the setting spells it.
inline std::string algorithm_name_of(const algorithm_rule& rule) {
  return rule.choice == algorithm::of_plugin
             ? plugin_mark + std::string{rule.plugin_name.data()}
             : std::string{algorithm_names[static_cast<std::size_t>(rule.choice)]};
}

/// The algorithms that a setting may name for each collective.
inline constexpr auto offered_algorithms = [] {
  using enum collective_kind;
  using enum algorithm;
  // clang-format off
  return std::to_array<std::pair<collective_kind, algorithm>>({
      {barrier, dissemination}, {broadcast, binomial}, {broadcast, ring}, {reduce, binomial},
      {allreduce, reduce_scatter_allgather}, {allreduce, ring}, {allreduce, recursive_doubling},
      {scan, binomial}, {scan, ring}, {scan, recursive_doubling}, {exscan, binomial}, {exscan, ring},
      {exscan, recursive_doubling}, {reduce_scatter, binomial}, {gather, linear},
      {gather, binomial}, {scatter, linear}, {scatter, binomial}, {allgather, ring},
      {allgather, bruck}, {alltoall, pairwise}, {alltoall, bruck}, {reduce_scatter, ring},
      {reduce_scatter, pairwise}, {reduce_scatterv, ring}, {reduce_scatterv, pairwise},
      {gatherv, linear}, {scatterv, linear}, {allgatherv, ring}, {allgatherv, bruck},
      {alltoallv, pairwise}, {reduce_scatterv, binomial}});
  // clang-format on
}();

/// What the settings allow one provider.
struct provider_rule {
  collective_set off;
  int least_ranks = 1;
};

using provider_rules = std::array<provider_rule, provider_names.size()>;

} // namespace tutti::detail
