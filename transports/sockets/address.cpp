#include "transports/sockets/address.hpp"

#include "runtime/base/addresses.hpp"
#include "runtime/base/failure.hpp"
#include "transports/directory/member_record.hpp"
#include "transports/sockets/listener.hpp"

#include <fmt/format.h>

#include <algorithm>

#include <arpa/inet.h>

namespace tutti::detail::tcp {

namespace {

constexpr const char* listening_for_peers = "listen on a TCP port";

const ip loopback_v4{"\x7f\0\0\1", 4};
const ip loopback_v6 = ip(15, '\0') + '\1';
const ip any_v4(4, '\0');
const ip any_v6(16, '\0');

union socket_address {
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;
};

socket_address name_of(const ip& host, std::uint16_t port) {
  socket_address name{.v6 = {}};
  const bool v6 = host.size() == 16;
  name.any.sa_family = v6 ? AF_INET6 : AF_INET;
  std::memcpy(v6 ? static_cast<void*>(&name.v6.sin6_addr) : &name.v4.sin_addr, host.data(),
              host.size());
  (v6 ? name.v6.sin6_port : name.v4.sin_port) = htons(port);
  return name;
}

/// Fails with an `errno`. The address in the result has only the port so far.
tl::expected<listening, int> listen_on(const ip& host, std::uint16_t wanted) {
  socket_address name = name_of(host, wanted);
  const bool v6 = host.size() == 16;
  const in_port_t& port = v6 ? name.v6.sin6_port : name.v4.sin_port;
  socklen_t size = sizeof name;
  auto socket = listening_socket(&name.any, size);
  if (!socket || ::getsockname(socket.get(), &name.any, &size) != 0)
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

/// The address that the setting `interface` stands for.
std::optional<ip> find_interface(const std::string& wanted) {
  if (auto numeric = parse_ip(wanted))
    return numeric;
  for (const interface_address& each : list_interfaces())
    if (each.name == wanted)
      return each.host;
  return std::nullopt;
}

tl::unexpected<error> no_such_interface(const std::string& wanted) {
  std::vector<std::string> known;
  for (const interface_address& each : list_interfaces())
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

/// One IP address of a peer.
struct destination {
  ip host;
  std::uint16_t port;
  /// The number of the peer's interface, or 0 if it is not known.
  std::uint32_t link = 0;
  /// Whether it was advertised or seen from outside, and so may be a NAT's.
  bool outer = false;

  static std::optional<destination> parse(std::string_view route) {
    const auto where = host_and_port::parse(route);
    const auto host = where ? parse_ip(where->host) : std::nullopt;
    return host ? std::optional{destination{*host, where->port}} : std::nullopt;
  }

  std::string route() const { return host_and_port{text_of(host), port}.text(); }
};

std::uint16_t port_in(std::string_view bytes) {
  in_port_t port = 0;
  bytes.copy(reinterpret_cast<char*>(&port), sizeof port);
  return ntohs(port);
}

std::string inner_entry(const ip& host, std::uint32_t link = 0) {
  const std::string entry = static_cast<char>(host.size()) + host;
  return link != 0 ? std::string{'\1', static_cast<char>(std::min(link, 255U))} + entry : entry;
}

std::string outer_entry(const destination& where) {
  const in_port_t port = htons(where.port);
  return static_cast<char>(where.host.size() + sizeof port) + where.host +
         std::string{reinterpret_cast<const char*>(&port), sizeof port};
}

/// The size limit of one address. An address record has one for each poller and each of up to three
/// transports. With one poller, this is enough for 290 interfaces.
std::size_t room_for_address(const config& values) {
  constexpr std::size_t for_the_rest = 128;
  const auto pollers = static_cast<std::size_t>(std::max(values.pollers, 1));
  return std::min<std::size_t>(
      (detail::record::longest_address_record / pollers - for_the_rest) / 3, 2048);
}

void append_interfaces(std::string& address, std::size_t longest_ip, const config& values) {
  const auto all = likeliest_interfaces(values.near_interface);
  const bool several = std::ranges::any_of(all, [](const auto& each) { return each.link > 1; });
  for (const interface_address& each : all)
    if (const auto entry = inner_entry(each.host, several ? each.link : 0);
        !each.loopback && each.host.size() <= longest_ip &&
        address.size() + entry.size() <= room_for_address(values))
      address += entry;
}

result<void> append_advertised(std::string& address, const config& values) {
  const auto own_port = port_in(address);
  for (const std::string& text : values.advertise) {
    auto where = host_and_port::parse_with_any_port(text).value();
    // A range of ports is published as a range.
    const int offset = values.ports.first != 0 ? own_port - values.ports.first : 0;
    where.port = where.port != 0 ? static_cast<std::uint16_t>(where.port + offset) : own_port;
    resolver name{{where.text()}};
    name.look_up();
    const auto found = name.latest();
    if (found.routes.empty())
      return failure(
          errc::start_failed, listening_for_peers,
          fmt::format("the setting advertise names {}", fmt::join(found.failures, "; ")));
    for (const std::string& route : found.routes)
      if (const auto each = destination::parse(route))
        address += outer_entry(*each);
  }
  if (address.size() + inner_entry(any_v6).size() > room_for_address(values))
    return failure(errc::start_failed, listening_for_peers,
                   "the setting advertise names too many addresses");
  return {};
}

/// Every entry, in the order on the wire.
std::vector<destination> entries_in(std::string_view address) {
  std::vector<destination> found;
  const auto port = port_in(address);
  address.remove_prefix(std::min(address.size(), sizeof port));
  for (std::uint32_t link = 0; !address.empty();) {
    const auto entry = address.substr(1, static_cast<unsigned char>(address.front()));
    address.remove_prefix(1 + entry.size());
    if (entry.size() == 1)
      link = static_cast<unsigned char>(entry.front());
    else if (entry.size() == 4 || entry.size() == 16)
      found.push_back({ip{entry}, port, link});
    else if (const auto size = entry.size() - sizeof port; size == 4 || size == 16)
      found.push_back({ip{entry.substr(0, size)}, port_in(entry.substr(size)), 0, true});
  }
  return found;
}

/// For another host, the order is: what the peer advertises, its likeliest interface, where it was
/// seen, and its other interfaces. So a direct way is preferred to one through a NAT or a proxy.
std::vector<destination> destinations_in(std::string_view address, bool same_host) {
  std::vector<destination> found;
  for (destination& each : entries_in(address)) {
    if (same_host ? each.outer : !each.outer && is_loopback(each.host))
      continue;
    const auto first_inner = std::ranges::find(found, false, &destination::outer);
    const auto place = each.outer && first_inner != found.end() ? first_inner + 1 : found.end();
    found.insert(place, std::move(each));
  }
  std::vector<destination> distinct;
  for (destination& each : found) {
    const auto earlier = std::ranges::find_if(distinct, [&](const destination& other) {
      return other.host == each.host && other.port == each.port;
    });
    if (earlier == distinct.end())
      distinct.push_back(std::move(each));
    else if (!each.outer)
      *earlier = std::move(each);
  }
  return distinct;
}

bool has_address(const interface_list& own, const ip& host) {
  return std::ranges::find(own, host, &interface_address::host) != own.end();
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
  const bool local = extent == reach::this_host && values.advertise.empty();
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
  if (const auto advertised = append_advertised(made->address, values); !advertised)
    return tl::unexpected{advertised.error()};
  const bool everywhere = bound == any_v4 || bound == any_v6;
  made->address += inner_entry(everywhere ? loopback_v4 : *bound);
  if (everywhere)
    append_interfaces(made->address, bound->size(), values);
  return std::move(*made);
}

std::string with_outer_address(std::string_view address, std::string_view route, outer_port port) {
  auto added = destination::parse(route);
  if (added && port == outer_port::as_inside)
    added->port = port_in(address);
  const auto known = destinations_in(address, false);
  // A process that listens on loopback only is reached nowhere else. And a loopback address, such
  // as a tunnel's, is of use only where it was dialled.
  if (!added || known.empty() || (port == outer_port::as_inside && is_loopback(added->host)))
    return std::string{address};
  const auto early = std::span{known}.first(std::min<std::size_t>(known.size(), 2));
  const bool needless =
      std::ranges::find(early, added->route(), &destination::route) != early.end();
  return std::string{address} + (needless ? "" : outer_entry(*added));
}

std::vector<std::string> routes_to(std::string_view address, bool same_host,
                                   const interface_list& own) {
  auto all = destinations_in(address, same_host);
  // An address that every host has, such as that of docker0, leads back to this one.
  const auto leads_back = [&](const destination& each) {
    return !same_host && !each.outer && has_address(own, each.host);
  };
  if (!std::ranges::all_of(all, leads_back))
    std::erase_if(all, leads_back);
  std::vector<std::string> routes;
  std::ranges::transform(all, std::back_inserter(routes), &destination::route);
  return routes;
}

bool is_own(std::string_view route, const interface_list& own) {
  const auto where = destination::parse(route);
  return where && (is_loopback(where->host) || has_address(own, where->host));
}

bool has_several_links(std::string_view address) {
  auto all = destinations_in(address, false);
  std::erase_if(all, [](const destination& each) { return each.outer; });
  return std::ranges::adjacent_find(all, std::not_equal_to{}, &destination::link) != all.end();
}

std::vector<link_route> links_to(std::string_view address) {
  std::vector<link_route> found;
  const auto own = list_interfaces();
  for (const destination& each : destinations_in(address, false)) {
    if (each.outer || has_address(own, each.host))
      continue;
    if (const auto source = std::ranges::find(own, source_for(each), &interface_address::host);
        source != own.end())
      found.push_back({each.route(), source->link, each.link});
  }
  return found;
}

std::string peer_of(int socket) {
  socket_address name{.v6 = {}};
  socklen_t size = sizeof name;
  if (::getpeername(socket, &name.any, &size) != 0 ||
      (name.any.sa_family != AF_INET && name.any.sa_family != AF_INET6))
    return {};
  const in_port_t port = name.any.sa_family == AF_INET ? name.v4.sin_port : name.v6.sin6_port;
  return destination{host_of(name.any), ntohs(port)}.route();
}

} // namespace tutti::detail::tcp
