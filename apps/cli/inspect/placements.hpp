#pragma once

// What `tutti top` and `tutti dump` say of the owners of singletons and entities.

#include "apps/cli/inspect/job_query.hpp"
#include "runtime/base/printable.hpp"

#include <fmt/format.h>

namespace tutti::cli {

/// Calls `line(name, values)` for each name of which the rank has, or has had, a shard.
void for_each_placement(const detail::snapshot& state, auto line) {
  for (counter_set set : state.counters)
    if (set.part == "placement" && set.values["shards_taken"] != 0)
      line(detail::printable(set.labels["name"]), set.values);
}

/// Empty if the job has no shards.
inline std::string placement_table(const job_view& now) {
  std::multimap<std::string, std::string> lines;
  for (const auto& [rank, view] : now)
    if (view.state)
      for_each_placement(*view.state, [&, owner = rank](const std::string& name, auto& of) {
        lines.emplace(name, fmt::format("{:>5} {:>6} {:>7} {:>5} {:>8} {:>7} {:>5.1f}s {}\n", owner,
                                        of["shards"], of["running"], of["shards_taken"],
                                        of["shards_released"], of["waiting"],
                                        static_cast<double>(of["lease_ms"]) / 1e3, name));
      });
  std::string text =
      lines.empty() ? "" : "\nOWNER SHARDS RUNNING TAKEN RELEASED WAITING  LEASE NAME\n";
  for (const auto& [name, line] : lines)
    text += line;
  return text;
}

inline std::string placement_lines(const detail::snapshot& state) {
  std::string text;
  for_each_placement(state, [&](const std::string& name, auto& of) {
    text +=
        fmt::format("  '{}': shards {}, actors {}, taken {}, released {}, {}\n", name, of["shards"],
                    of["running"], of["shards_taken"], of["shards_released"],
                    of["lease_ms"] == 0
                        ? "no lease"
                        : fmt::format("lease {:.1f}s", static_cast<double>(of["lease_ms"]) / 1e3));
  });
  return text;
}

} // namespace tutti::cli
