#pragma once

#include "runtime/settings/config.hpp"
#include "transports/fabric/hardware.hpp"
#include "transports/fabric/plugin_names.hpp"
#include "transports/interface/transport.hpp"

#include <algorithm>

namespace tutti::detail::fabric {

/// Whether the setting `transports` has that entry.
inline bool is_listed(const config& values, std::string_view name) {
  return std::ranges::find(values.transports, name) != values.transports.end();
}

/// The plug-ins that come with Tutti.
inline constexpr std::array<std::string_view, 3> built_in_plugins{"ucx", "ofi", "portals"};

/// Whether the setting `transports` names that plug-in.
inline bool is_asked_for(const config& values, std::string_view name) {
  return is_listed(values, name) || is_listed(values, plugin_mark + std::string{name});
}

/// Loads the plug-in `name` if the setting `transports` asks for it, or lets `found` call for it.
/// The error of one that was asked for is `start_failed`, and of one that is not wanted
/// `invalid_setting`.
result<port_list> open_ports(std::string_view name, const config& values, reach extent,
                             const hardware& found);

std::string describe(const port_list& ports);

/// Makes a transport of `ports`.
result<std::unique_ptr<transport>> open(poller& owner, std::string_view name, port_list ports,
                                        const config& values, reach extent,
                                        std::string_view secret);

} // namespace tutti::detail::fabric
