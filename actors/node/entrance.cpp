#include "actors/node/entrance.hpp"

#include "runtime/base/addresses.hpp"
#include "runtime/base/printable.hpp"
#include "runtime/topology/topology.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

namespace tutti::detail {

residence residence::ours(const config& values) {
  return {.kernel = kernel_identity(),
          .network = network_identity(),
          .host_name = printable(detail::host_name()),
          .terms = common_terms(values),
          .cpus = allowed_cpus()};
}

std::string residence::card() const {
  std::string text = kernel + '\n' + network + '\n' + host_name + '\n' + terms + '\n';
  for (const int cpu : cpus)
    text += std::to_string(cpu) + ' ';
  return text;
}

residence residence::from(const std::string& card) {
  residence there;
  std::istringstream in{card};
  for (std::string* line : {&there.kernel, &there.network, &there.host_name, &there.terms})
    std::getline(in, *line);
  for (int cpu = 0; in >> cpu;)
    there.cpus.push_back(cpu);
  return there;
}

std::vector<std::string> tcp_routes(const transport_list& ways,
                                    std::optional<std::string_view> address, bool from_this_host) {
  const auto tcp = std::ranges::find(ways, "tcp", &transport::name);
  if (tcp == ways.end())
    return {};
  const std::string wanted = address ? std::string{*address} : (*tcp)->address();
  auto found = (*tcp)->routes(wanted, from_this_host);
  if (found.empty())
    found = (*tcp)->routes(wanted, true);
  // A remark may follow the port.
  for (std::string& each : found)
    each.resize(std::min(each.size(), each.find(' ')));
  return found;
}

result<entry_pass> apply_for_entry(engine& context, join_client::setup parts) {
  const auto asking = join_client::make(std::move(parts));
  context.threads->wait_until([&] { return asking->ended(); });
  return asking->take();
}

void note_addresses(config& values, const entry_pass& pass) {
  values.addresses.own = fmt::format("{}", fmt::join(tcp_routes(pass.transports), ","));
  // Later look-ups would need a thread.
  if (!pass.home.empty() && !values.background_progress) {
    resolver home{{pass.home}};
    home.look_up();
    values.addresses.home_routes = home.latest().routes;
  }
}

} // namespace tutti::detail
