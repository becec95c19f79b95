#include "transports/catalogue/catalogue.hpp"

#include "runtime/base/failure.hpp"
#include "transports/fabric/factory.hpp"
#include "transports/shm/factory.hpp"
#include "transports/tcp/factory.hpp"

#include <fmt/format.h>

namespace tutti::detail {

namespace {

using fabric::is_listed;

struct entry {
  const char* name;
  result<std::unique_ptr<transport>> (*open)(poller&, const config&, reach, std::string_view);
  std::string (*describe)(const config&);
};

constexpr std::array entries{
    entry{"shm", shm::open, shm::describe},
    entry{"tcp", tcp::open, tcp::describe},
};

// The plug-ins open after tcp, so that tcp gets the first free port of the setting `ports`.
std::vector<std::string> plugins_for(const config& values) {
  std::vector<std::string> names{fabric::built_in_plugins.begin(), fabric::built_in_plugins.end()};
  for (const std::string& each : values.transports)
    if (each.starts_with(plugin_mark))
      names.push_back(each.substr(1));
  return names;
}

result<std::unique_ptr<transport>> open_if_allowed(const entry& kind, poller& owner,
                                                   const config& values, reach extent,
                                                   std::string_view secret) {
  if (!is_listed(values, kind.name))
    return failure(errc::invalid_setting, "turned off", "not in the setting transports");
  return kind.open(owner, values, extent, secret);
}

} // namespace

result<std::vector<std::unique_ptr<transport>>> open_transports(poller& owner, const config& values,
                                                                reach extent,
                                                                std::string_view secret,
                                                                const std::string& root) {
  std::vector<std::unique_ptr<transport>> opened;
  std::vector<std::string> refusals;
  const auto keep = [&](std::string_view name,
                        result<std::unique_ptr<transport>> made) -> result<void> {
    if (made)
      opened.push_back(std::move(*made));
    else if (made.error().code() == errc::start_failed)
      return tl::unexpected{made.error()};
    else
      refusals.push_back(fmt::format("{}: {}", name, made.error().message()));
    return {};
  };
  for (const entry& kind : entries)
    if (const auto kept = keep(kind.name, open_if_allowed(kind, owner, values, extent, secret));
        !kept)
      return tl::unexpected{kept.error()};
  const bool shm_will_do = extent == reach::this_host && is_listed(values, "shm");
  auto found = shm_will_do ? fabric::hardware{} : fabric::hardware::survey(root);
  std::string unused;
  for (const std::string& name : plugins_for(values)) {
    auto made = fabric::open_ports(name, values, extent, found).and_then([&](auto ports) {
      return fabric::open(owner, name, std::move(ports), values, extent, secret);
    });
    if (made)
      unused.clear();
    else if (made.error().code() != errc::invalid_setting && unused.empty())
      unused = fmt::format("the adapter {} is not used: {}",
                           found.adapters.empty() ? "" : found.adapters.front().name,
                           made.error().message());
    // One plug-in is enough for the adapters, unless another was asked for too.
    if (made && !is_listed(values, "ofi"))
      found = {};
    if (const auto kept = keep(name, std::move(made)); !kept)
      return tl::unexpected{kept.error()};
  }
  for (const auto& each : opened)
    each->stands_in = found.adapters.empty() ? "" : unused;
  if (opened.empty())
    return failure(errc::start_failed, "open a transport",
                   fmt::format("{}", fmt::join(refusals, "; ")));
  return opened;
}

std::vector<transport_report> survey_transports(const config& values) {
  const real_clock time;
  const auto owner = poller::make(time);
  const auto secret = random_bytes(32);
  std::vector<transport_report> reports;
  for (const entry& kind : entries) {
    const auto made = owner.and_then([&](const auto& loop) {
      return open_if_allowed(kind, *loop, values, reach::this_host, secret);
    });
    reports.push_back(
        {kind.name, made.has_value(), made ? kind.describe(values) : made.error().message()});
  }
  for (const std::string& name : plugins_for(values)) {
    const auto ports =
        fabric::open_ports(name, values, reach::this_host, fabric::hardware::survey());
    reports.push_back(
        {name, ports.has_value(), ports ? fabric::describe(*ports) : ports.error().message()});
  }
  return reports;
}

} // namespace tutti::detail
