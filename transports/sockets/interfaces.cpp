#include "transports/sockets/interfaces.hpp"

#include "runtime/base/os.hpp"

#include <algorithm>
#include <array>
#include <map>

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>

namespace tutti::detail::tcp {

namespace {

void number_links(interface_list& all) {
  std::vector<std::string> devices;
  for (interface_address& each : all) {
    if (each.loopback)
      continue;
    const std::string device = each.name.substr(0, each.name.find(':'));
    const auto place = std::ranges::find(devices, device) - devices.begin();
    if (place == std::ssize(devices))
      devices.push_back(device);
    each.link = static_cast<std::uint32_t>(place + 1);
  }
}

// This asks the kernel, since /sys may show the interfaces of another network namespace.
bool is_bridge(int socket, const std::string& name) {
  ethtool_drvinfo facts{.cmd = ETHTOOL_GDRVINFO};
  ifreq request{};
  name.copy(request.ifr_name, sizeof request.ifr_name - 1);
  request.ifr_data = reinterpret_cast<char*>(&facts);
  return ::ioctl(socket, SIOCETHTOOL, &request) == 0 && std::string_view{facts.driver} == "bridge";
}

} // namespace

ip host_of(const sockaddr& name) {
  if (name.sa_family == AF_INET)
    return {reinterpret_cast<const char*>(&reinterpret_cast<const sockaddr_in&>(name).sin_addr), 4};
  const auto& v6 = reinterpret_cast<const sockaddr_in6&>(name).sin6_addr;
  const ip host{reinterpret_cast<const char*>(&v6), sizeof v6};
  return IN6_IS_ADDR_V4MAPPED(&v6) ? host.substr(12) : host;
}

std::string text_of(const ip& host) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  ::inet_ntop(host.size() == 16 ? AF_INET6 : AF_INET, host.data(), text.data(), text.size());
  return text.data();
}

std::optional<ip> parse_ip(const std::string& text) {
  if (ip v4(4, '\0'); ::inet_pton(AF_INET, text.c_str(), v4.data()) == 1)
    return v4;
  if (ip v6(16, '\0'); ::inet_pton(AF_INET6, text.c_str(), v6.data()) == 1)
    return v6.starts_with(ip(10, '\0') + "\xff\xff") ? v6.substr(12) : v6;
  return std::nullopt;
}

bool is_loopback(const ip& host) {
  return host.size() == 4 ? host.front() == '\x7f' : host == ip(15, '\0') + '\1';
}

interface_list list_interfaces() {
  interface_list found;
  ifaddrs* all = nullptr;
  if (::getifaddrs(&all) != 0)
    return found;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* each = all; each != nullptr; each = each->ifa_next) {
      if (each->ifa_addr == nullptr || each->ifa_addr->sa_family != family ||
          (each->ifa_flags & IFF_UP) == 0)
        continue;
      // A link-local address means nothing without the peer's name for the interface.
      if (ip host = host_of(*each->ifa_addr); family == AF_INET || !host.starts_with("\xfe\x80"))
        found.push_back({each->ifa_name, std::move(host), (each->ifa_flags & IFF_LOOPBACK) != 0,
                         (each->ifa_flags & IFF_RUNNING) != 0});
    }
  }
  ::freeifaddrs(all);
  number_links(found);
  return found;
}

interface_list likeliest_interfaces(const std::string& nearest) {
  const unique_fd socket{::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  std::multimap<int, interface_address> by_doubt;
  for (interface_address& each : list_interfaces()) {
    const int doubt = each.name == nearest                  ? 0
                      : !is_bridge(socket.get(), each.name) ? (each.running ? 1 : 3)
                                                            : (each.running ? 2 : 4);
    by_doubt.emplace(doubt, std::move(each));
  }
  interface_list sorted;
  for (auto& [doubt, each] : by_doubt)
    sorted.push_back(std::move(each));
  return sorted;
}

} // namespace tutti::detail::tcp
