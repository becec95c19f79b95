#include "tcp/address.hpp"

#include "failure.hpp"
#include "listener.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/tcp.h>

namespace tutti::detail::tcp {

namespace {

// Keeps what is stored for a peer under 256 bytes.
constexpr std::size_t max_address_size = 160;

constexpr const char* listening_for_peers = "listen on a TCP port";

/// The 4 or 16 bytes of an IP address.
using ip = std::string;

const ip loopback_v4{"\x7f\0\0\1", 4};
const ip loopback_v6 = ip(15, '\0') + '\1';
const ip any_v4(4, '\0');
const ip any_v6(16, '\0');

bool is_loopback(const ip& host) {
  return host.size() == 4 ? host.front() == loopback_v4.front() : host == loopback_v6;
}

union socket_address {
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;
};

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

socket_address name_of(const ip& host, std::uint16_t port) {
  socket_address name{.v6 = {}};
  const bool v6 = host.size() == 16;
  name.any.sa_family = v6 ? AF_INET6 : AF_INET;
  std::memcpy(v6 ? static_cast<void*>(&name.v6.sin6_addr) : &name.v4.sin_addr, host.data(),
              host.size());
  (v6 ? name.v6.sin6_port : name.v4.sin_port) = htons(port);
  return name;
}

/// Fails with an `errno`. The address has only the port so far.
tl::expected<listening, int> listen_on(const ip& host, std::uint16_t wanted) {
  socket_address name = name_of(host, wanted);
  const bool v6 = host.size() == 16;
  const in_port_t& port = v6 ? name.v6.sin6_port : name.v4.sin_port;
  auto socket = stream_socket(name.any.sa_family);
  const int on = 1;
  const int off = 0;
  socklen_t size = sizeof name;
  // Without the first option, connections that have just ended would hold the port for a minute.
  if (!socket || ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      (v6 && ::setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off) != 0) ||
      ::bind(socket.get(), &name.any, size) != 0 || ::listen(socket.get(), SOMAXCONN) != 0 ||
      ::getsockname(socket.get(), &name.any, &size) != 0)
    return tl::unexpected{errno};
  return listening{std::move(socket), {reinterpret_cast<const char*>(&port), sizeof port}};
}

tl::expected<listening, int> listen_on(const ip& host, port_range ports) {
  // Twice, since two processes that listen on one port at the same moment may both be refused.
  for (int pass = 0; pass < 2; ++pass)
    for (int port = ports.first; port <= ports.last; ++port)
      if (auto made = listen_on(host, static_cast<std::uint16_t>(port));
          made || made.error() != EADDRINUSE)
        return made;
  return tl::unexpected{EADDRINUSE};
}

struct interface_address {
  std::string name;
  ip host;
  bool loopback;
  /// The same for all addresses and aliases of one interface. From 1, or 0 for loopback.
  std::uint32_t link = 0;
};

void number_links(std::vector<interface_address>& all) {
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

/// The addresses of the interfaces that are up, those of IPv4 first.
std::vector<interface_address> interface_addresses() {
  std::vector<interface_address> found;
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
        found.push_back({each->ifa_name, std::move(host), (each->ifa_flags & IFF_LOOPBACK) != 0});
    }
  }
  ::freeifaddrs(all);
  number_links(found);
  return found;
}

/// The same, but those of `nearest` come first, and so peers try them first.
std::vector<interface_address> addresses_from(const std::string& nearest) {
  auto all = interface_addresses();
  for (auto each = all.begin(), front = each; each != all.end(); ++each)
    if (each->name == nearest)
      std::rotate(front++, each, each + 1);
  return all;
}

/// The address that the setting `interface` stands for.
std::optional<ip> find_interface(const std::string& wanted) {
  socket_address name{.v6 = {}};
  for (const int family : {AF_INET, AF_INET6}) {
    name.any.sa_family = static_cast<sa_family_t>(family);
    void* place = family == AF_INET ? static_cast<void*>(&name.v4.sin_addr) : &name.v6.sin6_addr;
    if (::inet_pton(family, wanted.c_str(), place) == 1)
      return host_of(name.any);
  }
  for (const interface_address& each : interface_addresses())
    if (each.name == wanted)
      return each.host;
  return std::nullopt;
}

tl::unexpected<error> no_such_interface(const std::string& wanted) {
  std::vector<std::string> known;
  for (const interface_address& each : interface_addresses())
    known.push_back(fmt::format("{} ({})", each.name, text_of(each.host)));
  return failure(errc::start_failed, listening_for_peers,
                 fmt::format("the setting interface is '{}', but those that are up are: {}", wanted,
                             fmt::join(known, ", ")));
}

tl::unexpected<error> explain_refusal(int number, const ip& host, const config& values) {
  const auto [first, last] = values.ports;
  if (number == EADDRNOTAVAIL && !values.interface.empty())
    return no_such_interface(values.interface);
  if (first == 0 && values.interface.empty())
    return os_failure(listening_for_peers, number);
  const auto which = first == 0      ? "any port"
                     : first == last ? fmt::format("port {}", first)
                                     : fmt::format("ports {} to {}", first, last);
  return failure(errc::start_failed, listening_for_peers,
                 fmt::format("{} of {}: {}", which, text_of(host),
                             number != EADDRINUSE ? errno_text(number)
                             : first == last      ? "already in use"
                                                  : "all in use; each process needs one"));
}

void append(std::string& address, const ip& host, std::uint32_t link = 0) {
  std::string entry = static_cast<char>(host.size()) + host;
  if (link != 0)
    entry.insert(0, {'\1', static_cast<char>(link)});
  if (address.size() + entry.size() <= max_address_size)
    address += entry;
}

void append_interfaces(std::string& address, std::size_t longest, const std::string& nearest) {
  const auto all = addresses_from(nearest);
  const bool several = std::ranges::any_of(all, [](const auto& each) { return each.link > 1; });
  for (const interface_address& each : all)
    if (!each.loopback && each.host.size() <= longest)
      append(address, each.host, several ? each.link : 0);
}

/// One IP address of a peer.
struct destination {
  ip host;
  std::uint16_t port;
  std::uint32_t link;

  std::string route() const {
    return fmt::format(fmt::runtime(host.size() == 16 ? "[{}]:{}" : "{}:{}"), text_of(host), port);
  }
};

std::vector<destination> destinations_in(std::string_view address, bool same_host) {
  std::vector<destination> found;
  in_port_t port = 0;
  address.remove_prefix(address.copy(reinterpret_cast<char*>(&port), sizeof port));
  for (std::uint32_t link = 0; !address.empty();) {
    const ip entry{address.substr(1, static_cast<unsigned char>(address.front()))};
    address.remove_prefix(1 + entry.size());
    if (entry.size() == 1)
      link = static_cast<unsigned char>(entry.front());
    else if ((entry.size() == 4 || entry.size() == 16) && (same_host || !is_loopback(entry)))
      found.push_back({entry, ntohs(port), link});
  }
  return found;
}

/// Our address towards `peer`, or none if there is no way there. This sends nothing.
ip source_for(const destination& peer) {
  socket_address name = name_of(peer.host, peer.port);
  const unique_fd socket{::socket(name.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  socklen_t size = sizeof name;
  if (!socket || ::connect(socket.get(), &name.any, size) != 0 ||
      ::getsockname(socket.get(), &name.any, &size) != 0)
    return {};
  return host_of(name.any);
}

} // namespace

result<listening> listen_for(reach extent, const config& values) {
  const bool local = extent == reach::this_host;
  const bool chosen = !values.interface.empty();
  auto bound = chosen ? find_interface(values.interface) : local ? loopback_v4 : any_v6;
  if (!bound)
    return no_such_interface(values.interface);
  auto made = listen_on(*bound, values.ports);
  if (!made && !chosen && made.error() != EADDRINUSE && made.error() != EACCES) {
    bound = local ? loopback_v6 : any_v4;
    made = listen_on(*bound, values.ports);
  }
  if (!made)
    return explain_refusal(made.error(), *bound, values);
  const bool everywhere = bound == any_v4 || bound == any_v6;
  append(made->address, everywhere ? loopback_v4 : *bound);
  if (everywhere)
    append_interfaces(made->address, bound->size(), values.near_interface);
  return std::move(*made);
}

std::vector<std::string> routes_to(std::string_view address, bool same_host) {
  std::vector<std::string> routes;
  for (const destination& each : destinations_in(address, same_host))
    routes.push_back(each.route());
  return routes;
}

bool has_several_links(std::string_view address) {
  const auto all = destinations_in(address, false);
  return std::ranges::adjacent_find(all, std::not_equal_to{}, &destination::link) != all.end();
}

std::vector<link_route> links_to(std::string_view address) {
  std::vector<link_route> found;
  const auto own = interface_addresses();
  for (const destination& each : destinations_in(address, false)) {
    // An address that every host has, such as that of docker0, leads back to this one.
    const auto source = std::ranges::find(own, source_for(each), &interface_address::host);
    if (source != own.end() && source->host != each.host)
      found.push_back({each.route(), source->link, each.link});
  }
  return found;
}

result<unique_fd> connect_to(const std::string& route) {
  const auto colon = route.rfind(':');
  const auto host = route.starts_with('[') ? route.substr(1, colon - 2) : route.substr(0, colon);
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int code = ::getaddrinfo(host.c_str(), &route[colon + 1], &hints, &found); code != 0)
    return failure(errc::invalid_argument, "connect", ::gai_strerror(code));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> peer{found, ::freeaddrinfo};
  auto socket = stream_socket(peer->ai_family);
  if (!socket ||
      (::connect(socket.get(), peer->ai_addr, peer->ai_addrlen) != 0 && errno != EINPROGRESS))
    return os_failure("connect");
  return socket;
}

// Options that are refused only cost speed.
void tune(int socket) {
  const int on = 1;
  ::setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  socket_address own{.v6 = {}};
  socklen_t size = sizeof own;
  if (::getsockname(socket, &own.any, &size) != 0 || !is_loopback(host_of(own.any)))
    return;
  // Loopback has no path to fill or to share. Pacing there only costs timers, and a long queue
  // only pushes the data out of the cache before it is read.
  constexpr std::string_view unpaced = "reno";
  constexpr int queue_size = 1 << 20;
  ::setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, unpaced.data(), unpaced.size());
  ::setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &queue_size, sizeof queue_size);
}

} // namespace tutti::detail::tcp
