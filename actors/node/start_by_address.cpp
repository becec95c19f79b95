#include "actors/node/entrance.hpp"
#include "runtime/base/addresses.hpp"
#include "runtime/base/failure.hpp"
#include "transports/catalogue/catalogue.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tutti::detail {

namespace {

tl::unexpected<error> bad_setting(const std::string& cause) {
  return failure(errc::invalid_setting, "join the job", cause);
}

result<transport_list> listen_as_home(poller& loop, config values, const host_and_port& home,
                                      reach extent, const std::string& secret) {
  if (home.port != 0)
    values.ports = {home.port, home.port};
  if (home.loopback() && home.numeric() && values.interface.empty() && values.advertise.empty())
    values.interface = home.host;
  return open_transports(loop, values, extent, secret);
}

/// Leaves the port of `home` free if there is another, since rank 0 may yet start on this host.
result<transport_list> listen_beside_home(poller& loop, const config& values,
                                          const host_and_port& home, reach extent,
                                          const std::string& secret) {
  auto first = open_transports(loop, values, extent, secret);
  const auto routes = first ? tcp_routes(*first, std::nullopt, true) : std::vector<std::string>{};
  if (!routes.empty() && routes.front().ends_with(fmt::format(":{}", home.port)))
    if (auto second = open_transports(loop, values, extent, secret))
      return second;
  return first;
}

join_client::leads leads_from(const resolver& names) {
  auto found = names.latest();
  join_client::leads made{.failures = std::move(found.failures)};
  for (std::string& each : found.routes)
    made.routes.push_back({"tcp", std::move(each)});
  return made;
}

} // namespace

result<entry_pass> enter_by_address(engine& context, const config& values,
                                    further_pollers& further) {
  const auto secret = given_secret(values);
  if (!secret)
    return tl::unexpected{secret.error()};
  if (secret->empty())
    return bad_setting("the setting address needs secret or secret_file (TUTTI_SECRET, "
                       "TUTTI_SECRET_FILE); `openssl rand -hex 32` makes one");
  if (std::ranges::find(values.transports, "tcp") == values.transports.end())
    return bad_setting("the setting address needs tcp among the transports");
  const auto home = host_and_port::parse(values.address.front()).value();
  if (home.port == 0 && (values.size > 1 || values.rank != 0))
    return bad_setting("the port in the setting address may be 0 only for rank 0 of a job of one");

  poller& loop = *context.loop;
  const bool local =
      values.advertise.empty() && std::ranges::all_of(values.address, [](const auto& each) {
        return host_and_port::parse(each)->loopback();
      });
  const reach extent = local ? reach::this_host : reach::other_hosts;
  result<transport_list> as_home;
  if (values.rank == 0)
    as_home = listen_as_home(loop, values, home, extent, *secret);
  const bool hosts = values.rank == 0 && as_home;
  // If rank 0 finds its port taken, the address may be that of a member.
  auto ways = hosts ? std::move(*as_home) : listen_beside_home(loop, values, home, extent, *secret);
  if (!ways)
    return tl::unexpected{ways.error()};
  auto further_card = further.listen(*ways, values, [&](poller& its, const config& chosen) {
    return listen_beside_home(its, chosen, home, extent, *secret);
  });
  if (!further_card)
    return tl::unexpected{further_card.error()};

  resolver names{home.port != 0 ? values.address : std::vector<std::string>{}};
  names.look_up();
  const auto look = [&] {
    if (values.background_progress)
      names.look_up_aside();
    else
      names.look_up();
    auto found = leads_from(names);
    found.last_chance = !as_home;
    return found;
  };
  const auto here = residence::ours(values);
  const auto own = tcp_routes(*ways);
  if (own.empty())
    return failure(errc::start_failed, "join the job", "this process cannot listen on TCP");
  auto pass = apply_for_entry(
      context, {.owner = loop,
                .values = values,
                .secret = *secret,
                .transports = std::move(*ways),
                .host = here.host(),
                .host_name = here.host_name,
                .look = look,
                .where = here.seat(),
                .local = values.advertise.empty() && host_and_port::parse(own.front())->loopback(),
                .hosts = hosts,
                .home = home.port != 0 ? values.address.front() : "",
                .further_card = std::move(*further_card)});
  if (!pass && !as_home && pass.error().code() == errc::unreachable)
    return tl::unexpected{as_home.error()};
  // Rank 0 may know itself by a name that is of no use to others.
  if (pass && !pass->seats.empty() && home.port != 0)
    pass->home = values.address.front();
  return pass;
}

} // namespace tutti::detail
