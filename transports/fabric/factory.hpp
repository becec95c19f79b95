#pragma once

#include "runtime/settings/config.hpp"
#include "transports/interface/transport.hpp"
#include "transports/fabric/plugin_interface.hpp"

#include <algorithm>

namespace tutti::detail::fabric {

/// Whether the setting `transports` has that entry.
inline bool is_listed(const config& values, std::string_view name) {
  return std::ranges::find(values.transports, name) != values.transports.end();
}

/// The active ports of the host's RDMA adapters.
struct hardware {
  /// `root` stands for "/".
  static hardware survey(const std::string& root = "");

  std::vector<std::string> ports;
  /// Whether they are of a kind that libfabric drives better, or alone.
  bool suits_ofi = false;
};

/// Loads the plug-in `name`, which is "ucx" or "ofi", if the setting `transports` asks for it or
/// lets `found` call for it. The error of one that was asked for is `start_failed`.
result<port_list> open_ports(std::string_view name, const config& values, reach extent,
                             const hardware& found);

std::string describe(const port_list& ports);

/// `name` is a literal.
result<std::unique_ptr<transport>> open(poller& owner, std::string_view name, port_list ports,
                                        const config& values, reach extent,
                                        std::string_view secret);

} // namespace tutti::detail::fabric
