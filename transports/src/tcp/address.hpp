#pragma once

#include "catalogue.hpp"

namespace tutti::detail::tcp {

// On the wire an address is a port, and then each IP address as its length and its bytes. A host
// with several links puts the number of its link before each, as an entry of one byte.

/// A listening socket, with the address under which peers find it.
struct listening {
  unique_fd socket;
  std::string address;
};

/// Follows the settings `ports` and `interface`. If they cannot be met, the error is
/// `start_failed`.
result<listening> listen_for(reach extent, const config& values);

/// Routes are written as "10.0.0.1:80" and "[::1]:80".
std::vector<std::string> routes_to(std::string_view address, bool same_host);

/// Whether `address` names more than one link.
bool has_several_links(std::string_view address);

/// The routes to another host, each with the interface by which the kernel would send to it.
std::vector<link_route> links_to(std::string_view address);

/// Starts to connect, without waiting.
result<unique_fd> connect_to(const std::string& route);

/// Sets the options of a socket that is connected, or connecting.
void tune(int socket);

} // namespace tutti::detail::tcp
