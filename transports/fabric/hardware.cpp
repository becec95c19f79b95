#include "transports/fabric/hardware.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>

namespace tutti::detail::fabric {

namespace {

namespace fs = std::filesystem;

std::set<fs::path> entries_of(const fs::path& folder) {
  std::error_code absent;
  return {fs::directory_iterator{folder, absent}, fs::directory_iterator{}};
}

std::string first_line_of(const fs::path& file) {
  std::string line;
  std::getline(std::ifstream{file}, line);
  return line;
}

std::vector<std::string> interfaces_of(const fs::path& device) {
  std::vector<std::string> names;
  for (const fs::path& each : entries_of(device / "device/net"))
    names.push_back(each.filename());
  return names;
}

/// An InfiniBand subnet has one prefix and one manager. Nothing tells where Ethernet leads.
std::string subnet_of(const fs::path& port) {
  constexpr std::size_t prefix_length = 19;
  if (first_line_of(port / "link_layer") != "InfiniBand")
    return {};
  return first_line_of(port / "gids/0").substr(0, prefix_length) + first_line_of(port / "sm_lid");
}

/// The sum of the digits, so that ranks differ also if they were dealt out to the hosts in turn.
std::size_t turn_of(std::size_t rank, std::size_t choices) {
  std::size_t sum = 0;
  for (; rank != 0 && choices > 1; rank /= choices)
    sum += rank % choices;
  return sum % choices;
}

} // namespace

// A container may see the host's adapters in /sys without having their devices.
hardware hardware::survey(const std::string& root) {
  hardware found;
  std::error_code absent;
  const bool has_verbs = fs::exists(root + "/dev/infiniband", absent);
  for (const fs::path& device : entries_of(root + "/sys/class/infiniband")) {
    const auto driver = fs::read_symlink(device / "device/driver", absent).filename();
    for (const fs::path& port : entries_of(device / "ports")) {
      if (!has_verbs || !first_line_of(port / "state").ends_with(": ACTIVE"))
        continue;
      found.adapters.push_back({device.filename().string() + ':' + port.filename().string(),
                                driver == "efa" ? "efa" : subnet_of(port), interfaces_of(device)});
      if (driver == "efa" || driver == "hfi1")
        found.plugin = "ofi";
    }
  }
  for (const auto& [kind, plugin] : {std::pair{"cxi", "ofi"}, {"bxi", "portals"}}) {
    for (const fs::path& device : entries_of(root + "/sys/class/" + kind)) {
      const std::string name = device.filename();
      if (fs::exists(root + "/dev/" + name, absent) || fs::exists(root + "/dev/" + kind, absent)) {
        found.adapters.push_back({name, kind, interfaces_of(device)});
        found.plugin = plugin;
      }
    }
  }
  return found;
}

std::vector<std::string> hardware::in_order_for(const std::string& interface, int rank) const {
  const auto is_near = [&](const adapter& each) {
    return std::ranges::count(each.interfaces, interface) != 0;
  };
  std::vector<adapter> sorted;
  std::ranges::copy_if(adapters, std::back_inserter(sorted), is_near);
  std::ranges::remove_copy_if(adapters, std::back_inserter(sorted), is_near);
  if (!sorted.empty() && !is_near(sorted.front()) && !sorted.front().network.empty()) {
    const auto others = std::ranges::find_if(
        sorted, [&](const adapter& each) { return each.network != sorted.front().network; });
    const std::size_t choices = others - sorted.begin();
    std::rotate(sorted.begin(), sorted.begin() + turn_of(std::max(rank, 0), choices), others);
  }
  std::vector<std::string> names;
  for (const adapter& each : sorted)
    names.push_back(each.name);
  return names;
}

} // namespace tutti::detail::fabric
