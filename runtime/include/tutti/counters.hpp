#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

namespace tutti {

/// What one part of a node has counted. `docs/operations/inspecting.md` lists the names.
struct counter_set {
  /// Such as "endpoint", "pool", "communicator" or "poller".
  std::string part;
  /// Which one it is: `rank` and `poller`, and `peer` or `communicator` where there are several.
  std::map<std::string, std::string> labels;
  /// Each counter's value, by its name.
  std::map<std::string, std::uint64_t> values;
};

/// The counters of one node or of many, in Prometheus's text format 0.0.4.
std::string prometheus_text(std::span<const counter_set> sets);

} // namespace tutti
