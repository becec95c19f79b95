#pragma once

#include "transports/catalogue/catalogue.hpp"
#include "transports/fabric/fabric.hpp"

namespace tutti::detail::fabric {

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
