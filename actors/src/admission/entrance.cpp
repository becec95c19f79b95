#include "admission/entrance.hpp"

#include "addresses.hpp"
#include "topology.hpp"

#include <fmt/format.h>

#include <sstream>

namespace tutti::detail {

residence residence::ours(const config& values) {
  return {.kernel = kernel_identity(),
          .network = network_identity(),
          .host_name = detail::host_name(),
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

std::vector<std::string> tcp_routes(const std::vector<std::unique_ptr<transport>>& ways) {
  for (const auto& way : ways) {
    if (way->name() == "tcp") {
      auto from_afar = way->routes(way->address(), false);
      return from_afar.empty() ? way->routes(way->address(), true) : from_afar;
    }
  }
  return {};
}

result<entry_pass> apply_for_entry(engine& context, applicant::setup parts) {
  const auto asking = applicant::make(std::move(parts));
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
