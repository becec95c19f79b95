// UCX as a transport: its active messages, its rendezvous, and its puts and gets.

#include "port.hpp"

#include <cstdlib>

namespace tutti::plugin::ucx {
namespace {

outcome<port_list> open(const port_options& wanted) {
  auto devices = wanted.adapters;
  const bool left_to_ucx = devices.empty() && std::getenv("UCX_NET_DEVICES") != nullptr;
  if (devices.empty() && !left_to_ucx)
    devices = wanted.present;
  // Without a device that was named, UCX would carry on over shared memory alone.
  const bool named = !devices.empty();
  if (!named)
    devices = {left_to_ucx ? "" : wanted.interface};
  port_list ports;
  std::string last_error;
  for (const std::string& device : devices) {
    if (ports.size() == wanted.most_ports)
      break;
    auto made = std::make_unique<ucx_port>();
    auto opened = made->open(device, wanted);
    if (opened && named && made->traits().summary.find('/' + device) == std::string::npos)
      opened = tl::unexpected{"UCX has no transport on " + device};
    if (opened)
      ports.push_back(std::move(made));
    else if (last_error = opened.error(); !wanted.adapters.empty())
      return tl::unexpected{last_error};
  }
  if (ports.empty())
    return tl::unexpected{last_error};
  return ports;
}

constexpr transport table{open};

} // namespace
} // namespace tutti::plugin::ucx

TUTTI_PLUGIN(tutti::plugin::ucx::table);
