#pragma once

#include <tutti/transport_plugin.hpp>

#include <algorithm>
#include <map>
#include <tuple>

#include <rdma/fabric.h>

// Which of libfabric's offers are opened.

namespace tutti::plugin::ofi {

inline std::string_view provider_of(const fi_info& offer) {
  return offer.fabric_attr->prov_name;
}

/// The device of an adapter such as "mlx5_0:1", or of a domain such as EFA's "rdmap0s6-rdm".
inline std::string_view device_of(std::string_view name) {
  return name.ends_with("-rdm") ? name.substr(0, name.size() - 4) : name.substr(0, name.find(':'));
}

inline std::string_view device_of_offer(const fi_info* offer) {
  return device_of(offer->domain_attr->name);
}

/// Psm3 also runs over sockets, and then names its domain after a network interface.
inline bool is_hardware(const fi_info& offer, const port_options& wanted) {
  const auto name = provider_of(offer);
  if (name.starts_with("psm3"))
    return std::ranges::count(wanted.present, device_of_offer(&offer), device_of) != 0;
  return !name.ends_with("ofi_rxd") &&
         std::ranges::none_of(std::array{"tcp", "net", "udp", "sockets", "shm", "sm2", "lnx"},
                              [&](const char* software) { return name.starts_with(software); });
}

/// From libfabric 2.1 on, EFA offers this first. It reports the largest read as its largest
/// message, but its sends stop at about 8 KiB.
inline bool sends_too_little(const fi_info& offer) {
  return offer.fabric_attr->name != nullptr &&
         offer.fabric_attr->name == std::string_view{"efa-direct"};
}

/// Hardware first, in the order of `present`. Then TCP on the interface that is wanted, or else not
/// on loopback, and under rxm, which alone can stop its transfers.
inline std::vector<fi_info*> by_preference(fi_info* offers, const port_options& wanted) {
  std::multimap<std::tuple<bool, std::ptrdiff_t, bool, bool, bool, bool>, fi_info*> ranked;
  for (fi_info* each = offers; each != nullptr; each = each->next) {
    const auto device = device_of_offer(each);
    const bool in_hardware = is_hardware(*each, wanted);
    const auto place =
        std::ranges::find(wanted.present, device, device_of) - wanted.present.begin();
    if ((in_hardware || !wanted.hardware_only) && !sends_too_little(*each))
      ranked.insert(
          {{!in_hardware, place, !provider_of(*each).starts_with("tcp"), device != wanted.interface,
            device == "lo", !in_hardware && !provider_of(*each).ends_with("ofi_rxm")},
           each});
  }
  std::vector<fi_info*> all;
  for (const auto& [rank, each] : ranked)
    all.push_back(each);
  return all;
}

/// One offer for each port, all of one provider.
inline outcome<std::vector<fi_info*>> choose(fi_info* offers, const port_options& wanted) {
  const auto all = by_preference(offers, wanted);
  std::vector<fi_info*> chosen;
  const auto fits = [&](const fi_info* each) {
    return chosen.empty() || provider_of(*each) == provider_of(*chosen.front());
  };
  for (const std::string& name : wanted.adapters) {
    const auto found = std::ranges::find_if(all, [&](const fi_info* each) {
      return fits(each) && device_of_offer(each) == device_of(name);
    });
    if (found == all.end())
      return tl::unexpected{"libfabric has no provider for " + name};
    chosen.push_back(*found);
  }
  for (fi_info* each : wanted.adapters.empty() ? all : std::vector<fi_info*>{})
    if (chosen.empty() || (is_hardware(*each, wanted) && fits(each) &&
                           std::ranges::count(chosen, device_of_offer(each), device_of_offer) == 0))
      chosen.push_back(each);
  if (chosen.empty())
    return tl::unexpected{std::string{"libfabric has no provider for the adapters"}};
  chosen.resize(std::min(chosen.size(), wanted.most_ports));
  return chosen;
}

/// Slingshot lets a process in only with a network ID, which its launchers put in the environment.
inline std::string with_advice(std::string cause, const port_options& wanted, bool has_vni) {
  if (!has_vni && !wanted.present.empty() && wanted.present.front().starts_with("cxi"))
    cause += " (SLINGSHOT_VNIS is not set: start the job with srun or PALS, as ssh gives no VNI)";
  return cause;
}

} // namespace tutti::plugin::ofi
