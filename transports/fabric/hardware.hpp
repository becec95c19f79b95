#pragma once

#include <string>
#include <vector>

namespace tutti::detail::fabric {

/// The active ports of the host's RDMA adapters.
struct hardware {
  struct adapter {
    /// Such as "mlx5_0:1" or "cxi0".
    std::string name;
    /// Adapters with the same reach the same peers. Empty if that cannot be told.
    std::string network;
    /// The network interfaces of its device.
    std::vector<std::string> interfaces;
  };

  /// Looks in /sys and /dev under `root`.
  static hardware survey(const std::string& root = "");

  /// The names, with the adapter behind `interface` first. Without such an adapter, ranks take
  /// turns at putting first one of those that are interchangeable.
  std::vector<std::string> in_order_for(const std::string& interface, int rank) const;

  std::vector<adapter> adapters;
  /// The plug-in that drives these adapters best, or is alone in supporting them.
  std::string plugin = "ucx";
};

} // namespace tutti::detail::fabric
