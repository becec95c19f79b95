#pragma once

#include "runtime/settings/config.hpp"
#include "transports/fabric/plugin_interface.hpp"
#include "transports/interface/transport.hpp"

#include <algorithm>

namespace tutti::detail::fabric {

/// Whether the setting `transports` has that entry.
inline bool is_listed(const config& values, std::string_view name) {
  return std::ranges::find(values.transports, name) != values.transports.end();
}

/// The active ports of the host's RDMA adapters.
struct hardware {
  /// Looks in /sys and /dev under `root`.
  static hardware survey(const std::string& root = "");

  std::vector<std::string> ports;
  /// Whether libfabric drives these adapters better than UCX, or is alone in supporting them.
  bool suits_ofi = false;
};

/// Loads the plug-in `name`, which is "ucx" or "ofi", if the setting `transports` asks for it or
/// lets `found` call for it. The error of one that was asked for is `start_failed`.
result<port_list> open_ports(std::string_view name, const config& values, reach extent,
                             const hardware& found);

std::string describe(const port_list& ports);

/// Makes a transport of `ports`. `name` must outlive it.
result<std::unique_ptr<transport>> open(poller& owner, std::string_view name, port_list ports,
                                        const config& values, reach extent,
                                        std::string_view secret);

} // namespace tutti::detail::fabric
