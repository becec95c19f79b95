// Which plug-in is loaded, and for which adapters.

#include "runtime/base/failure.hpp"
#include "runtime/plugins/library_guard.hpp"
#include "runtime/plugins/plugin.hpp"
#include "transports/fabric/factory.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include <net/if.h>

namespace tutti::detail::fabric {

namespace {

namespace fs = std::filesystem;

constexpr std::array library_variables{
    // Otherwise UCX does without shared memory, since we ask it to handle a peer's failure.
    "UCX_POSIX_ERROR_HANDLING=y", "UCX_SYSV_ERROR_HANDLING=y",
    // With these two, closing a connection over TCP stops the puts that still come on it.
    "UCX_TCP_PUT_ENABLE=n", "FI_AV_REMOVE_CLEANUP=1",
    // Otherwise UCX turns TCP on and off as peers come and go, and aborts if no descriptor is free.
    "UCX_ADAPTIVE_PROGRESS=n",
    // With this size, the largest message goes in one piece.
    "FI_OFI_RXM_BUFFER_SIZE=16448",
    // Over TCP, libfabric would otherwise fill 64 MiB with posted receives.
    "FI_OFI_RXM_MSG_RX_SIZE=128"};

std::set<fs::path> entries_of(const fs::path& folder) {
  std::error_code absent;
  return {fs::directory_iterator{folder, absent}, fs::directory_iterator{}};
}

bool is_active(const fs::path& port) {
  std::string state;
  std::getline(std::ifstream{port / "state"}, state);
  return state.ends_with(": ACTIVE");
}

std::vector<std::string> split_at_commas(const std::string& list) {
  std::vector<std::string> words;
  std::istringstream in{list};
  for (std::string word; std::getline(in >> std::ws, word, ',');)
    words.push_back(word.substr(0, word.find(' ')));
  std::erase(words, "");
  return words;
}

/// Puts first the ports of the adapter behind a network interface, such as mlx5_1 for ib1.
std::vector<std::string> nearest_first(const std::vector<std::string>& ports,
                                       const std::string& interface) {
  const auto near = entries_of("/sys/class/net/" + interface + "/device/infiniband");
  std::vector<std::string> sorted;
  for (const bool wanted : {true, false})
    for (const std::string& each : ports)
      if (wanted == (!near.empty() && each.starts_with(near.begin()->filename().string() + ':')))
        sorted.push_back(each);
  return sorted;
}

/// Why a plug-in that the setting `transports` does not name stays unloaded. Null to load it.
const char* reason_to_skip(std::string_view name, const config& values, const hardware& found) {
  if (!is_listed(values, "hardware"))
    return "not in the setting transports";
  if (found.ports.empty())
    return "this host has no active RDMA adapter, and the setting transports does not name it";
  if (name == "ucx" && found.suits_ofi)
    return "ofi suits this host's adapters, and the setting transports does not name ucx";
  return nullptr;
}

} // namespace

// A container may see the host's adapters in /sys without having their devices.
hardware hardware::survey(const std::string& root) {
  hardware found;
  std::error_code absent;
  if (fs::exists(root + "/dev/infiniband", absent)) {
    for (const fs::path& device : entries_of(root + "/sys/class/infiniband")) {
      for (const fs::path& port : entries_of(device / "ports")) {
        if (!is_active(port))
          continue;
        found.ports.push_back(device.filename().string() + ':' + port.filename().string());
        const auto driver = fs::read_symlink(device / "device/driver", absent).filename();
        found.suits_ofi |= driver == "efa" || driver == "hfi1";
      }
    }
  }
  for (const fs::path& device : entries_of(root + "/sys/class/cxi")) {
    if (fs::exists(root + "/dev/" + device.filename().string(), absent)) {
      found.ports.push_back(device.filename());
      found.suits_ofi = true;
    }
  }
  return found;
}

result<port_list> open_ports(std::string_view name, const config& values, reach extent,
                             const hardware& found) {
  const bool asked = is_listed(values, name);
  const auto refuse = [&](std::string operation, std::string cause) {
    return failure(asked ? errc::start_failed : errc::unreachable, std::move(operation),
                   std::move(cause));
  };
  if (const char* reason = asked ? nullptr : reason_to_skip(name, values, found))
    return refuse("turned off", reason);
  const auto opening = fmt::format("open {}", name);
  if (values.tls == tls_mode::on)
    return refuse(opening, "it cannot encrypt, and the setting tls is on");
  const library_guard guard{library_variables};
  const auto table = load_plugin<plugin>(name, values);
  if (!table)
    return refuse(opening, table.error().cause());
  const bool by_name = ::if_nametoindex(values.interface.c_str()) != 0;
  const char* const by_extent = extent == reach::this_host ? "lo" : "";
  auto ports = (*table)->open(
      {.adapters = split_at_commas(values.adapters),
       .present = nearest_first(found.ports, by_name ? values.interface : values.near_interface),
       .interface = by_name ? values.interface : by_extent,
       .hardware_only = !asked,
       .most_ports = static_cast<std::size_t>(values.rails)});
  if (!ports)
    return refuse(opening, ports.error());
  return std::move(*ports);
}

std::string describe(const port_list& ports) {
  std::string text;
  for (const auto& each : ports)
    text += (text.empty() ? "" : "; ") + each->traits().summary;
  const port_traits& first = ports.front()->traits();
  return text + (first.max_transfer == 0 ? "; messages only" : "") +
         (first.descriptor < 0 ? "; no descriptor to sleep on" : "");
}

} // namespace tutti::detail::fabric
