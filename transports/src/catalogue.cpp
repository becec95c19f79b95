#include "catalogue.hpp"

#include "failure.hpp"
#include "shm/factory.hpp"
#include "tcp/factory.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace tutti::detail {

namespace {

struct entry {
  const char* name;
  result<std::unique_ptr<transport>> (*open)(poller&, const config&, reach, std::string_view);
  std::string (*describe)(const config&);
};

result<std::unique_ptr<transport>> open_shm(poller& owner, const config& values, reach extent,
                                            std::string_view) {
  return shm::open(owner, values, extent);
}

constexpr std::array entries{
    entry{"shm", open_shm, shm::describe},
    entry{"tcp", tcp::open, tcp::describe},
};

result<std::unique_ptr<transport>> open_if_allowed(const entry& kind, poller& owner,
                                                   const config& values, reach extent,
                                                   std::string_view secret) {
  if (std::ranges::find(values.transports, kind.name) == values.transports.end())
    return failure(errc::invalid_setting, "turned off", "not in the setting transports");
  return kind.open(owner, values, extent, secret);
}

} // namespace

result<std::vector<std::unique_ptr<transport>>>
open_transports(poller& owner, const config& values, reach extent, std::string_view secret) {
  std::vector<std::unique_ptr<transport>> opened;
  std::vector<std::string> refusals;
  for (const entry& kind : entries) {
    if (auto made = open_if_allowed(kind, owner, values, extent, secret))
      opened.push_back(std::move(*made));
    else if (made.error().code() == errc::start_failed)
      return tl::unexpected{made.error()};
    else
      refusals.push_back(fmt::format("{}: {}", kind.name, made.error().message()));
  }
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
  return reports;
}

} // namespace tutti::detail
