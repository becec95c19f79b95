#pragma once

#include "runtime/settings/config.hpp"
#include "transports/interface/transport.hpp"
#include "transports/sockets/interfaces.hpp"

namespace tutti::detail::tcp {

// On the wire an address is a port, and then each IP address as its length and its bytes. A host
// with several links puts the number of its link before each, as an entry of one byte. An outer
// address, at which the process is reached from beyond a NAT, is an IP address and a port of its
// own.

/// A listening socket, with the address under which peers find it.
struct listening {
  unique_fd socket;
  std::string address;
};

/// Follows the settings `ports`, `interface` and `advertise`. If they cannot be met, the error is
/// `start_failed`.
result<listening> listen_for(reach extent, const config& values);

/// Which port goes with an outer address.
enum class outer_port { as_given, as_inside };

/// `address` with one more route, unless that is among the first to be tried already.
std::string with_outer_address(std::string_view address, std::string_view route, outer_port port);

/// Routes are written as "10.0.0.1:80" and "[::1]:80". Another host's addresses that are among our
/// `own` too are left out, unless it has no others.
std::vector<std::string> routes_to(std::string_view address, bool same_host,
                                   const interface_list& own = {});

/// Whether what is sent to `route` stays on this host.
bool is_own(std::string_view route, const interface_list& own);

/// Whether `address` names more than one link.
bool has_several_links(std::string_view address);

/// The routes to another host, each with the interface by which the kernel would send to it.
std::vector<link_route> links_to(std::string_view address);

/// The other end of a socket, written as a route. Empty if it has none.
std::string peer_of(int socket);

} // namespace tutti::detail::tcp
