#include "actors/node/join_steps.hpp"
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

result<transport_list> listen_as_rank_0(poller& loop, config values, const host_and_port& rank_0,
                                        reach extent, const std::string& secret) {
  if (rank_0.port != 0)
    values.ports = {rank_0.port, rank_0.port};
  if (rank_0.loopback() && rank_0.numeric() && values.interface.empty() && values.advertise.empty())
    values.interface = rank_0.host;
  return open_transports(loop, values, extent, secret);
}

/// Leaves the port of rank 0 free if there is another, since rank 0 may yet start on this host.
result<transport_list> listen_beside_rank_0(poller& loop, const config& values,
                                            const host_and_port& rank_0, reach extent,
                                            const std::string& secret) {
  auto first = open_transports(loop, values, extent, secret);
  const auto routes = first ? tcp_routes(*first, std::nullopt, true) : std::vector<std::string>{};
  if (!routes.empty() && routes.front().ends_with(fmt::format(":{}", rank_0.port)))
    if (auto second = open_transports(loop, values, extent, secret))
      return second;
  return first;
}

} // namespace

result<join_result> join_by_address(progress_engine& progress, const config& values,
                                    extra_pollers& extra) {
  const auto secret = given_secret(values);
  if (!secret)
    return tl::unexpected{secret.error()};
  if (secret->empty())
    return bad_setting("the setting address needs secret or secret_file (TUTTI_SECRET, "
                       "TUTTI_SECRET_FILE); `openssl rand -hex 32` makes one");
  if (std::ranges::find(values.transports, "tcp") == values.transports.end())
    return bad_setting("the setting address needs tcp among the transports");
  const auto rank_0 = host_and_port::parse(values.address.front()).value();
  if (rank_0.port == 0 && (values.size > 1 || values.rank != 0))
    return bad_setting("the port in the setting address may be 0 only for rank 0 of a job of one");

  poller& loop = *progress.loop;
  const bool local =
      values.advertise.empty() && std::ranges::all_of(values.address, [](const auto& each) {
        return host_and_port::parse(each)->loopback();
      });
  const reach extent = local ? reach::this_host : reach::other_hosts;
  result<transport_list> as_rank_0;
  if (values.rank == 0)
    as_rank_0 = listen_as_rank_0(loop, values, rank_0, extent, *secret);
  const bool hosts = values.rank == 0 && as_rank_0;
  // If rank 0 finds its port taken, the address may be that of a member.
  auto transports =
      hosts ? std::move(*as_rank_0) : listen_beside_rank_0(loop, values, rank_0, extent, *secret);
  if (!transports)
    return tl::unexpected{transports.error()};
  auto further_address_record =
      extra.listen(*transports, values, [&](poller& its, const config& chosen) {
        return listen_beside_rank_0(its, chosen, rank_0, extent, *secret);
      });
  if (!further_address_record)
    return tl::unexpected{further_address_record.error()};

  resolver names{rank_0.port != 0 ? values.address : std::vector<std::string>{}};
  names.look_up();
  const auto look = [&] {
    if (values.background_progress)
      names.look_up_in_background();
    else
      names.look_up();
    auto found = names.latest();
    join_client::candidates made{.failures = std::move(found.failures)};
    made.last_chance = !as_rank_0;
    for (std::string& each : found.routes)
      made.routes.push_back({"tcp", std::move(each)});
    return made;
  };
  const auto here = locality::ours(values);
  const auto own = tcp_routes(*transports);
  if (own.empty())
    return failure(errc::start_failed, "join the job", "this process cannot listen on TCP");
  auto joined = run_join_client(
      progress, {.owner = loop,
                 .values = values,
                 .secret = *secret,
                 .transports = std::move(*transports),
                 .host = here.host(),
                 .host_name = here.host_name,
                 .look = look,
                 .where = here.cpu_affinity(),
                 .local = values.advertise.empty() && host_and_port::parse(own.front())->loopback(),
                 .hosts = hosts,
                 .rank_0_address = rank_0.port != 0 ? values.address.front() : "",
                 .further_address_record = std::move(*further_address_record)});
  if (!joined && !as_rank_0 && joined.error().code() == errc::unreachable)
    return tl::unexpected{as_rank_0.error()};
  // Rank 0 may know itself by a name that is of no use to others.
  if (joined && !joined->cpu_affinities.empty() && rank_0.port != 0)
    joined->rank_0_address = values.address.front();
  return joined;
}

} // namespace tutti::detail
