#include "actors/node/join_steps.hpp"

#include "runtime/base/addresses.hpp"
#include "runtime/base/printable.hpp"
#include "runtime/topology/topology.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

namespace tutti::detail {

locality locality::ours(const config& values) {
  return {.kernel = kernel_identity(),
          .network = network_identity(),
          .host_name = printable(detail::host_name()),
          .job_settings = job_wide_settings(values),
          .cpus = allowed_cpus()};
}

std::string locality::encode() const {
  std::string text = kernel + '\n' + network + '\n' + host_name + '\n' + job_settings + '\n';
  for (const int cpu : cpus)
    text += std::to_string(cpu) + ' ';
  return text;
}

locality locality::decode(const std::string& text) {
  locality there;
  std::istringstream in{text};
  for (std::string* field : {&there.kernel, &there.network, &there.host_name, &there.job_settings})
    std::getline(in, *field);
  for (int cpu = 0; in >> cpu;)
    there.cpus.push_back(cpu);
  return there;
}

std::vector<std::string> tcp_routes(const transport_list& transports,
                                    std::optional<std::string_view> address, bool from_this_host) {
  const auto tcp = std::ranges::find(transports, "tcp", &transport::name);
  if (tcp == transports.end())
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

result<join_result> run_join_client(progress_engine& progress, join_client::setup parts) {
  const auto asking = join_client::make(std::move(parts));
  progress.threads->wait_until([&] { return asking->ended(); });
  return asking->take();
}

void note_addresses(config& values, const join_result& joined) {
  values.addresses.own = fmt::format("{}", fmt::join(tcp_routes(joined.transports), ","));
  // Later look-ups would need a thread.
  if (!joined.rank_0_address.empty() && !values.background_progress) {
    resolver rank_0{{joined.rank_0_address}};
    rank_0.look_up();
    values.addresses.rank_0_routes = rank_0.latest().routes;
  }
}

} // namespace tutti::detail
