#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tutti {

/// One of a node's pollers, from 0. The setting `pollers` says how many there are.
enum class poller_id : std::uint32_t {};

/// Where a poller is in its machine. A thread that uses it does best on the same CPUs.
struct poller_place {
  /// The CPUs to which the poller's own thread is bound. Empty if it may use any.
  std::vector<int> cpus;
  /// The NUMA node that has all of them, if one has.
  std::optional<int> numa_node;
  /// The name of its network adapter. Empty if it has none of its own.
  std::string interface;

  friend bool operator==(const poller_place&, const poller_place&) = default;
};

} // namespace tutti
