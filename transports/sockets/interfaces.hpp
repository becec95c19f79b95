#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <sys/socket.h>

namespace tutti::detail::tcp {

/// The 4 or 16 bytes of an IP address.
using ip = std::string;

/// An IPv4 address that is mapped into IPv6 comes as 4 bytes.
ip host_of(const sockaddr& name);

/// Nothing unless `text` is a numeric address.
std::optional<ip> parse_ip(const std::string& text);

std::string text_of(const ip& host);

bool is_loopback(const ip& host);

/// One address of this host.
struct interface_address {
  std::string name;
  ip host;
  bool loopback;
  bool running;
  /// The same for all addresses and aliases of one interface. From 1, or 0 for loopback.
  std::uint32_t link = 0;
};

using interface_list = std::vector<interface_address>;

/// The addresses of the interfaces that are up, those of IPv4 first.
interface_list list_interfaces();

/// The same, by how likely each is to lead to other hosts: those of `nearest` first, and last those
/// of bridges, which mostly serve containers, and of interfaces without a carrier.
interface_list likeliest_interfaces(const std::string& nearest);

} // namespace tutti::detail::tcp
