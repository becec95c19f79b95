#include "runtime/topology/poller_placement.hpp"

#include "runtime/base/os.hpp"
#include "runtime/topology/hwloc_queries.hpp"
#include "runtime/topology/topology.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

namespace tutti::detail {

namespace {

/// The interfaces that have a link. If `chosen` is a name or an address, only that one.
std::set<std::string> live_interfaces(const std::string& chosen) {
  std::set<std::string> found;
  ifaddrs* all = nullptr;
  if (::getifaddrs(&all) != 0)
    return found;
  for (const ifaddrs* each = all; each != nullptr; each = each->ifa_next) {
    std::array<char, NI_MAXHOST> address{};
    if (const sockaddr* name = each->ifa_addr)
      ::getnameinfo(name, name->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6),
                    address.data(), address.size(), nullptr, 0, NI_NUMERICHOST);
    if ((each->ifa_flags & IFF_RUNNING) != 0 &&
        (chosen.empty() || chosen == each->ifa_name || chosen == address.data()))
      found.insert(each->ifa_name);
  }
  ::freeifaddrs(all);
  return found;
}

struct network_adapter {
  std::string name;
  /// The part of the machine that its bus hangs on.
  hwloc_obj_t near;
  bool rdma;
};

/// The usable adapters in the order of their buses, which is the same on hosts that are built
/// alike.
std::vector<network_adapter> list_adapters(hwloc_topology_t host, const std::string& chosen) {
  const auto live = live_interfaces(chosen);
  const auto usable = [&](const char* name) {
    return hwloc_topology_is_thissystem(host) ? live.contains(name)
                                              : chosen.empty() || chosen == name;
  };
  std::vector<network_adapter> found;
  for (hwloc_obj_t pci_device = nullptr; (pci_device = hwloc_get_next_pcidev(host, pci_device));) {
    const char* rdma_device = nullptr;
    bool has_interface = false;
    const auto first = found.size();
    for (hwloc_obj_t each = pci_device->io_first_child; each != nullptr;
         each = each->next_sibling) {
      if (each->type != HWLOC_OBJ_OS_DEVICE || each->name == nullptr)
        continue;
      if (each->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS)
        rdma_device = each->name;
      if (each->attr->osdev.type != HWLOC_OBJ_OSDEV_NETWORK)
        continue;
      has_interface = true;
      if (usable(each->name))
        found.push_back({each->name, hwloc_get_non_io_ancestor_obj(host, pci_device), false});
    }
    if (rdma_device != nullptr && !has_interface && chosen.empty())
      found.push_back({rdma_device, hwloc_get_non_io_ancestor_obj(host, pci_device), true});
    for (auto i = first; i < found.size(); ++i)
      found[i].rdma = rdma_device != nullptr;
  }
  return found;
}

/// Keeps only those that are `better`, if there are any.
void narrow_to(std::vector<network_adapter>& all, auto better) {
  if (std::ranges::any_of(all, better))
    std::erase_if(all, [&](const network_adapter& each) { return !better(each); });
}

/// Orders the adapters by taking one from each part of the machine in turn, so that a few pollers
/// do not share a part.
std::vector<network_adapter> round_robin(const std::vector<network_adapter>& all) {
  std::map<hwloc_obj_t, int> seen;
  std::multimap<int, network_adapter> by_round;
  for (const network_adapter& each : all)
    by_round.emplace(seen[each.near]++, each);
  std::vector<network_adapter> ordered;
  for (auto& [round, each] : by_round)
    ordered.push_back(std::move(each));
  return ordered;
}

poller_place place_at(hwloc_topology_t host, hwloc_const_cpuset_t allowed, hwloc_obj_t part,
                      std::string interface) {
  poller_place made{.cpus = common_cpus(allowed, part->cpuset), .interface = std::move(interface)};
  auto nodes = objects_within(host, HWLOC_OBJ_NUMANODE, part->cpuset);
  std::erase_if(nodes,
                [&](hwloc_obj_t each) { return !hwloc_bitmap_intersects(each->cpuset, allowed); });
  if (nodes.size() == 1 && !made.cpus.empty())
    made.numa_node = static_cast<int>(nodes.front()->os_index);
  return made;
}

/// A place for each adapter or NUMA node, in the order in which pollers take them.
std::vector<poller_place> list_places(hwloc_topology_t host, hwloc_const_cpuset_t allowed,
                                      const config& values) {
  auto adapters = list_adapters(host, values.interface);
  // Beside a fabric, plain Ethernet is there to manage the host.
  narrow_to(adapters, [](const network_adapter& each) { return each.rdma; });
  narrow_to(adapters, [&](const network_adapter& each) {
    return hwloc_bitmap_intersects(each.near->cpuset, allowed) != 0;
  });
  std::vector<poller_place> places;
  if (values.pollers != config::poller_per_numa_node)
    for (network_adapter& each : round_robin(adapters))
      places.push_back(place_at(host, allowed, each.near, std::move(each.name)));
  if (!places.empty() || values.pollers == config::poller_per_nic)
    return places;
  for (hwloc_obj_t node : objects_within(host, HWLOC_OBJ_NUMANODE, allowed)) {
    const auto local = std::ranges::find_if(adapters, [&](const network_adapter& each) {
      return hwloc_bitmap_intersects(each.near->cpuset, node->cpuset) != 0;
    });
    places.push_back(place_at(host, allowed, node, local != adapters.end() ? local->name : ""));
  }
  return places;
}

} // namespace

result<std::vector<poller_place>> place_pollers(const config& values) {
  if (values.pollers == 1)
    return std::vector<poller_place>(1);
  const auto loaded = load_hwloc(devices::listed);
  if (!loaded)
    return tl::unexpected{loaded.error()};
  auto* host = loaded->get();
  const cpu_set allowed{hwloc_bitmap_dup(hwloc_topology_get_topology_cpuset(host)),
                        hwloc_bitmap_free};
  if (!allowed)
    return os_failure("place the pollers");
  if (hwloc_topology_is_thissystem(host)) {
    hwloc_bitmap_zero(allowed.get());
    for (const int cpu : allowed_cpus())
      hwloc_bitmap_set(allowed.get(), cpu);
  }
  auto places = list_places(host, allowed.get(), values);
  if (places.empty())
    places.emplace_back();
  const std::size_t count = values.pollers > 0
                                ? values.pollers
                                : std::min<std::size_t>(places.size(), config::most_pollers);
  std::vector<poller_place> taken(count);
  for (std::size_t i = 0; i < count; ++i)
    taken[i] = places[i % places.size()];
  return taken;
}

} // namespace tutti::detail
