#pragma once

// From the command line to the rows to run. The MPI program is built from this file too, so it
// uses the standard library alone.

#include "rows.hpp"

#include <array>
#include <charconv>
#include <limits>
#include <optional>
#include <string_view>
#include <vector>

#include <unistd.h>

namespace bench {

enum class pattern {
  latency,
  stream,
  match,
  barrier,
  allreduce,
  bcast,
  alltoall,
  put,
  get,
  actors,
  start
};

/// One row of the table. A `fresh` one writes and reads the whole of every buffer.
struct row_spec {
  std::string name;
  pattern kind;
  std::size_t bytes = 0; ///< Or the ranks that a start row starts.
  bool fresh = false;
};

/// What the command line asks for.
struct options {
  bool json = false;
  bool help = false;
  bool distance = false;
  bool short_batches = false;
  /// Times one batch of a few steps, which shows only that a row works.
  bool once = false;
  /// Runs one barrier and exits, as the job that a start row times.
  bool one_barrier = false;
  std::vector<std::string> names; ///< Of the rows, each once.
  std::string problem;            ///< Why nothing can run, or empty.
};

/// The options, with the rows that their names stand for.
template <class Row>
struct plan : options {
  std::vector<Row> rows;
};

inline constexpr std::array actor_rows = {"actor_latency_8B",
                                          "actor_stream_8B",
                                          "actor_latency_8B_scheduled",
                                          "actor_request",
                                          "actor_100_to_100",
                                          "actor_vector_64KiB",
                                          "actor_cpu_1000_a_second",
                                          "actor_shared_4KiB",
                                          "actor_shared_4MiB",
                                          "entity_request",
                                          "topic_8B",
                                          "topic_8B_by_sends",
                                          "failover"};

inline constexpr std::array default_rows = {
    "latency_8B",      "latency_4KiB",   "latency_64KiB", "stream_8B",       "stream_1MiB",
    "match_4096_deep", "barrier",        "allreduce_8B",  "allreduce_64KiB", "allreduce_4MiB",
    "bcast_1MiB",      "alltoall_64KiB", "put_8B",        "put_1MiB",        "get_8B",
    "get_1MiB",        actor_rows[0],    actor_rows[1],   actor_rows[2],     actor_rows[3],
    actor_rows[4],     actor_rows[5],    actor_rows[6],   actor_rows[7],     actor_rows[8],
    actor_rows[9],     actor_rows[10],   actor_rows[11],  actor_rows[12],    "start_32"};

inline std::string known_rows() {
  std::string text = "The rows are:\n";
  for (const char* name : default_rows)
    text += std::string{"  "} + name + "\n";
  return text + "But for the actor rows, a name may have any size in B, KiB, MiB or GiB, as in\n"
                "latency_300B, or any number of ranks, as in start_8. A message or collective row\n"
                "that ends in _fresh writes and reads the whole of every buffer.";
}

/// Reads a size such as "4KiB". One too large to count comes out as the largest there is.
inline std::optional<std::size_t> parse_size(std::string_view text) {
  std::size_t count = 0;
  const char* const end = text.data() + text.size();
  const auto [unit, problem] = std::from_chars(text.data(), end, count);
  if (problem != std::errc{})
    return std::nullopt;
  constexpr auto largest = std::numeric_limits<std::size_t>::max();
  int shift = 0;
  for (const std::string_view known : {"B", "KiB", "MiB", "GiB"}) {
    if (std::string_view{unit, end} == known)
      return count > largest >> shift ? largest : count << shift;
    shift += 10;
  }
  return std::nullopt;
}

inline std::optional<row_spec> parse_row(const std::string& name) {
  if (name == "barrier")
    return row_spec{name, pattern::barrier};
  if (name == "match_4096_deep")
    return row_spec{name, pattern::match};
  if (std::ranges::find(actor_rows, name) != actor_rows.end())
    return row_spec{name, pattern::actors};
  if (constexpr std::string_view prefix = "start_"; name.starts_with(prefix)) {
    std::uint16_t ranks = 0;
    const char* const end = name.data() + name.size();
    if (std::from_chars(name.data() + prefix.size(), end, ranks).ptr == end && ranks > 0)
      return row_spec{name, pattern::start, ranks};
  }

  constexpr std::string_view suffix = "_fresh";
  constexpr std::pair<std::string_view, pattern> sized[] = {{"latency_", pattern::latency},
                                                            {"stream_", pattern::stream},
                                                            {"allreduce_", pattern::allreduce},
                                                            {"bcast_", pattern::bcast},
                                                            {"alltoall_", pattern::alltoall},
                                                            {"put_", pattern::put},
                                                            {"get_", pattern::get}};
  for (const auto& [prefix, kind] : sized) {
    if (!name.starts_with(prefix))
      continue;
    auto size = std::string_view{name}.substr(prefix.size());
    const bool fresh = size.ends_with(suffix) && kind != pattern::put && kind != pattern::get;
    if (fresh)
      size.remove_suffix(suffix.size());
    if (const auto bytes = parse_size(size))
      return row_spec{name, kind, *bytes, fresh};
  }
  return std::nullopt;
}

inline std::size_t host_memory() {
  return static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
}

/// Why `row` cannot run on `ranks` ranks, or an empty string.
inline std::string why_cannot_run(const row_spec& row, int ranks) {
  const bool pairwise = row.kind == pattern::latency || row.kind == pattern::stream ||
                        row.kind == pattern::match || row.kind == pattern::put ||
                        row.kind == pattern::get || row.kind == pattern::actors;
  if (pairwise && ranks < 2)
    return row.name + " needs at least 2 ranks";
  if (row.kind == pattern::allreduce && row.bytes % sizeof(float) != 0)
    return row.name + " sums floats, so its size must be a multiple of 4 bytes";
  const int per_rank = row.kind == pattern::stream     ? window
                       : row.kind == pattern::bcast    ? 1
                       : row.kind == pattern::alltoall ? 2 * ranks
                                                       : 2;
  if (row.bytes > host_memory() / per_rank / ranks)
    return row.name + " needs " + std::to_string(per_rank * ranks) +
           " buffers of that size, which is more than this host's memory";
  return {};
}

inline options parse_options(std::span<char* const> arguments) {
  options made;
  for (const std::string argument : arguments) {
    if (argument == "--json")
      made.json = true;
    else if (argument == "--distance")
      made.distance = true;
    else if (argument == "--short")
      made.short_batches = true;
    else if (argument == "--once")
      made.once = true;
    else if (argument == "--one-barrier")
      made.one_barrier = true;
    else if (argument == "--help" || argument == "-h")
      return {.help = true};
    else if (argument.starts_with('-'))
      return {.problem = "unknown option '" + argument +
                         "'; the options are --json, --distance, --short, --once, --one-barrier "
                         "and --help"};
    else if (std::ranges::find(made.names, argument) == made.names.end())
      made.names.push_back(argument);
  }
  return made;
}

/// Looks up the rows that `asked` names with `parse`. `known` lists the rows that there are.
template <class Row>
plan<Row> make_plan(const options& asked, int ranks,
                    std::optional<Row> (*parse)(const std::string&), const std::string& known) {
  if (asked.distance && ranks < 2)
    return {{.problem = "--distance needs at least 2 ranks"}};
  plan<Row> made{asked};
  for (const auto& name : asked.names) {
    const auto row = parse(name);
    if (!row)
      return {{.problem = "unknown row '" + name + "'. " + known}};
    if (auto why = why_cannot_run(*row, ranks); !why.empty())
      return {{.problem = std::move(why)}};
    made.rows.push_back(*row);
  }
  return made;
}

/// The plan of `tutti bench`.
inline plan<row_spec> make_plan(std::span<char* const> arguments, int ranks) {
  auto asked = parse_options(arguments);
  if (asked.names.empty())
    asked.names.assign(default_rows.begin(), default_rows.end());
  return make_plan(asked, ranks, parse_row, known_rows());
}

} // namespace bench
