#include "apps/cli/inspect/commands.hpp"
#include "collectives/algorithms/selection.hpp"
#include "runtime/base/number_ranges.hpp"
#include "runtime/base/os.hpp"
#include "runtime/settings/config.hpp"
#include "runtime/topology/poller_placement.hpp"
#include "runtime/topology/topology.hpp"
#include "transports/catalogue/catalogue.hpp"

#include <fmt/format.h>

#include <iostream>

namespace tutti::cli {
namespace {

void print_row(std::string_view name, const auto& value) {
  std::cout << fmt::format("  {:<18}{}\n", name, value);
}

void print_topology() {
  std::cout << "\nTopology\n";
  print_row("host", detail::host_name());
  if (const auto machine = detail::topology::discover()) {
    print_row("CPU model", machine->cpu_model);
    print_row("packages", machine->packages);
    print_row("NUMA nodes", machine->numa_nodes);
    print_row("L3 caches", machine->l3_caches);
    print_row("cores", machine->cores);
    print_row("hardware threads", machine->hardware_threads);
  } else {
    print_row("hardware", "unknown: " + machine.error().message());
  }
  print_row("allowed CPUs", detail::as_ranges(detail::allowed_cpus()));
  const auto quota = detail::cpu_quota();
  print_row("CPU quota", quota ? fmt::format("{:g} CPUs", *quota) : "none");
}

void print_pollers(const settings& chosen) {
  std::cout << "\nPollers\n";
  const auto places = detail::place_pollers(detail::config::of(chosen));
  if (!places)
    return print_row("places", "unknown: " + places.error().message());
  for (int index = 0; const poller_place& each : *places) {
    std::string words = each.cpus.empty() ? "any CPU" : "CPUs " + detail::as_ranges(each.cpus);
    if (each.numa_node)
      words += fmt::format(", NUMA node {}", *each.numa_node);
    if (!each.interface.empty())
      words += ", NIC " + each.interface;
    print_row(fmt::format("poller {}", index++), words);
  }
}

void print_transports(const settings& chosen) {
  std::cout << "\nTransports\n";
  for (const auto& each : detail::survey_transports(detail::config::of(chosen)))
    print_row(each.name, (each.usable ? "usable: " : "not usable: ") + each.detail);
}

void print_collectives(const settings& chosen) {
  using namespace detail;
  const config& values = config::of(chosen);
  std::cout << "\nProviders, by priority\n";
  for (std::size_t who = values.providers.size(); who-- > 0;) {
    const auto& [off, least_ranks] = values.providers[who];
    std::string state = off.all() ? "off" : fmt::format("on from {} ranks", least_ranks);
    for (std::size_t kind = 0; kind < off.size() && !off.all(); ++kind)
      state += off[kind] ? fmt::format(", not for {}", collective_names[kind]) : "";
    if (static_cast<provider_id>(who) == provider_id::offload && !values.offload)
      state = "off, as the setting `offload` is false";
    print_row(provider_names[who], state);
  }
  std::cout << "\nAlgorithms: the first line that fits a call\n";
  for (std::size_t kind = 0; kind < collective_names.size(); ++kind)
    for (const auto rules : {std::span{values.algorithms}, default_algorithm_rules()})
      for (const algorithm_rule& rule : rules)
        if (index_of(rule.kind) == kind)
          print_row(name_of(rule.kind),
                    fmt::format("{:<26}from {} bytes and {} ranks{}", algorithm_name_of(rule),
                                rule.least_size, rule.least_ranks,
                                rules.data() == values.algorithms.data() ? " (set)" : ""));
}

void print_settings(const settings& chosen) {
  std::cout << "\nSettings\n";
  for (const auto& each : detail::report_settings(chosen)) {
    const auto note = each.value == each.default_value ? "" : ", default " + each.default_value;
    std::cout << fmt::format("  {} = {}  ({}{})\n      {}\n", each.name, each.value, each.variable,
                             note, each.help);
  }
}

} // namespace

int print_info() {
  const auto chosen = settings::from_environment();
  if (!chosen) {
    std::cerr << "tutti: " << chosen.error() << '\n';
    return EXIT_FAILURE;
  }
  std::cout << "tutti " TUTTI_VERSION "\n";
  print_topology();
  print_pollers(*chosen);
  print_transports(*chosen);
  print_collectives(*chosen);
  print_settings(*chosen);
  return std::cout.flush() ? EXIT_SUCCESS : EXIT_FAILURE;
}

} // namespace tutti::cli
