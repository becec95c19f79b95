// Which plug-in is loaded, and for which adapters.

#include "runtime/base/failure.hpp"
#include "runtime/plugins/library_guard.hpp"
#include "runtime/plugins/plugin.hpp"
#include "transports/fabric/factory.hpp"

#include <fmt/format.h>

#include <sstream>

#include <net/if.h>

namespace tutti::detail::fabric {

namespace {

constexpr std::array library_variables{
    // Otherwise UCX does without shared memory, since we ask it to handle a peer's failure.
    "UCX_POSIX_ERROR_HANDLING=y", "UCX_SYSV_ERROR_HANDLING=y",
    // With these two, closing a connection over TCP stops the puts that still come on it.
    "UCX_TCP_PUT_ENABLE=n", "FI_AV_REMOVE_CLEANUP=1",
    // Otherwise UCX turns TCP on and off as peers come and go, and aborts if no descriptor is free.
    "UCX_ADAPTIVE_PROGRESS=n",
    // Without a cache of registrations, newer versions may choose to copy at any size.
    "UCX_ZCOPY_THRESH=32k",
    // With these sizes, the largest message goes in one piece.
    "FI_OFI_RXM_BUFFER_SIZE=16448", "UCX_MM_SEG_SIZE=16512", "UCX_TCP_TX_SEG_SIZE=16512",
    // With this, `max_immediate` fits in an entry of the queue in shared memory.
    "UCX_MM_FIFO_ELEM_SIZE=1152",
    // Since its buffers are larger, UCX is to make fewer of them in shared memory at a time.
    "UCX_MM_RX_BUFS_GROW=288",
    // Over TCP, libfabric would otherwise fill 64 MiB with posted receives.
    "FI_OFI_RXM_MSG_RX_SIZE=128",
    // Over verbs, it would otherwise pin that many buffers, 2 MiB, for each peer.
    "FI_OFI_RXM_USE_SRX=1",
    // Otherwise Slingshot aborts the process when a flood uses up its hardware's match entries.
    "FI_CXI_RX_MATCH_MODE=hybrid"};

std::vector<std::string> split_at_commas(const std::string& list) {
  std::vector<std::string> words;
  std::istringstream in{list};
  for (std::string word; std::getline(in >> std::ws, word, ',');)
    words.push_back(word.substr(0, word.find(' ')));
  std::erase(words, "");
  return words;
}

/// Why a plug-in that the setting `transports` does not name stays unloaded. Empty to load it.
std::string reason_to_skip(std::string_view name, const config& values, const hardware& found) {
  if (!is_listed(values, "hardware"))
    return "not in the setting transports";
  if (found.adapters.empty())
    return "this host has no active RDMA adapter, and the setting transports does not name it";
  // Libfabric drives all that UCX does.
  if (name != found.plugin && (name != "ofi" || found.plugin != "ucx"))
    return fmt::format("{} suits this host's adapters, and the setting transports does not name {}",
                       found.plugin, name);
  return {};
}

} // namespace

result<port_list> open_ports(std::string_view name, const config& values, reach extent,
                             const hardware& found) {
  const bool asked = is_asked_for(values, name);
  if (auto reason = asked ? "" : reason_to_skip(name, values, found); !reason.empty())
    return failure(errc::invalid_setting, "turned off", std::move(reason));
  const auto refuse = [&](std::string operation, std::string cause) {
    return failure(asked ? errc::start_failed : errc::unreachable, std::move(operation),
                   std::move(cause));
  };
  const auto opening = fmt::format("open {}", name);
  if (values.tls == tls_mode::on)
    return refuse(opening, "it cannot encrypt, and the setting tls is on");
  const library_guard guard{library_variables};
  const auto table = load_plugin<plugin::transport>(name, values);
  if (!table)
    return refuse(opening, table.error().cause());
  const bool by_name = ::if_nametoindex(values.interface.c_str()) != 0;
  const char* const by_extent = extent == reach::this_host ? "lo" : "";
  auto ports = (*table)->open({.adapters = split_at_commas(values.adapters),
                               .present = found.in_order_for(
                                   by_name ? values.interface : values.near_interface, values.rank),
                               .interface = by_name ? values.interface : by_extent,
                               .hardware_only = !asked,
                               .most_ports = static_cast<std::size_t>(values.rails),
                               .peers = static_cast<std::size_t>(values.size)});
  if (!ports)
    return refuse(opening, ports.error());
  if (ports->empty())
    return refuse(opening, "it has opened no port");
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
