#include "actors/node/join_steps.hpp"
#include "runtime/base/descriptor_room.hpp"
#include "runtime/base/failure.hpp"
#include "runtime/bootstrap/bootstrap.hpp"
#include "transports/catalogue/catalogue.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <unistd.h>

// A job starts with two exchanges. The first says where each rank runs, which decides whether to
// listen beyond loopback and whether to spin. The second passes the member records, which the
// launcher keeps for processes that it restarts.

namespace tutti::detail {

namespace {

/// Ranks that cut a collective differently, or choose another algorithm, would never meet.
result<void> compare_job_settings(const std::vector<locality>& all) {
  for (std::size_t rank = 1; rank < all.size(); ++rank)
    if (const auto differing = differing_settings(all.front().job_settings, all[rank].job_settings))
      return failure(errc::incompatible, "start a node",
                     fmt::format("rank 0 has {}, but rank {} has {}", differing->first, rank,
                                 differing->second),
                     static_cast<int>(rank));
  return {};
}

/// Decodes member records, and leaves out those that are malformed.
std::vector<record> records_in(const std::vector<std::string>& answers) {
  std::vector<record> found;
  for (std::string_view bytes : answers)
    if (auto each = record::take(bytes))
      found.push_back(std::move(*each));
  return found;
}

/// Where rank 0 listens, and with a fixed port will listen after a restart. Processes that have
/// joined from outside may outlive all of the launcher's ranks, and then find the new job there.
std::string address_of_rank_0(const join_result& joined) {
  const auto routes =
      tcp_routes(joined.transports, joined.peers.address(process_at(0), "tcp").value_or(""));
  return routes.empty() ? "" : routes.front();
}

struct listeners {
  transport_list transports;
  std::string further_address_record;
};

struct launched_process {
  result<join_result> start_job(bool open_to_others) const {
    const auto answers = job.exchange(here.encode());
    if (!answers)
      return tl::unexpected{answers.error()};
    std::vector<locality> all;
    std::ranges::transform(*answers, std::back_inserter(all), locality::decode);
    if (const auto agreed = compare_job_settings(all); !agreed)
      return tl::unexpected{agreed.error()};

    const process_id self = process_at(job.rank());
    join_result joined{credentials_for(self, 0, values, secret)};
    std::string address_record;
    if (job.size() > 1 || open_to_others) {
      auto transports = listen(std::ranges::count(all, here.host(), &locality::host) == job.size());
      if (!transports)
        return tl::unexpected{transports.error()};
      joined.transports = std::move(transports->transports);
      address_record =
          directory::address_record(joined.transports) + transports->further_address_record;
    }
    const record own{.id = self,
                     .host = here.host(),
                     .host_name = here.host_name,
                     .address_record = std::move(address_record),
                     .pid = static_cast<std::uint32_t>(::getpid())};
    const auto records = job.exchange(own.encode()).map(records_in);
    if (!records)
      return tl::unexpected{records.error()};
    if (records->size() != all.size())
      return failure(errc::protocol_error, "join the job", "a rank's addresses make no sense");
    // One launcher may start many jobs with one secret, and reports deaths to each job separately.
    joined.self.hello.job = job.number();
    for (const record& each : *records)
      joined.peers.add_initial_rank(each.host, each.host_name, each.address_record, each.pid);
    std::ranges::transform(all, std::back_inserter(joined.cpu_affinities), &locality::cpu_affinity);
    if (open_to_others && values.ports.first != 0)
      joined.rank_0_address = address_of_rank_0(joined);
    return joined;
  }

  /// Joins the running `members`. It fails with `unreachable` if they have all gone meanwhile.
  result<join_result> rejoin(const std::vector<record>& members) const {
    const bool one_host =
        std::ranges::count(members, here.host(), &record::host) == std::ssize(members);
    auto transports = listen(one_host);
    if (!transports)
      return tl::unexpected{transports.error()};
    const auto look = [this] {
      auto running = records_in(job.running().value_or(std::vector<std::string>{}));
      const bool nobody = running.empty();
      return join_client::candidates{.members = std::move(running), .last_chance = nobody};
    };
    auto joined = run_join_client(
        progress, {.owner = *progress.loop,
                   .values = values,
                   .secret = secret,
                   .transports = std::move(transports->transports),
                   .host = here.host(),
                   .host_name = here.host_name,
                   .look = look,
                   .further_address_record = std::move(transports->further_address_record)});
    if (joined)
      job.tell_rejoined(joined->peers.at(job.rank())->encode());
    return joined;
  }

  result<listeners> listen(bool one_host) const {
    const auto open = [&](poller& loop, config chosen) {
      chosen.rank = job.rank();
      chosen.size = job.size();
      return open_transports(loop, chosen, one_host ? reach::this_host : reach::other_hosts,
                             secret);
    };
    auto transports = open(*progress.loop, values);
    if (!transports)
      return tl::unexpected{transports.error()};
    return extra.listen(*transports, values, open).map([&](std::string rest) {
      return listeners{std::move(*transports), std::move(rest)};
    });
  }

  progress_engine& progress;
  const config& values;
  extra_pollers& extra;
  bootstrap& job;
  std::string secret;
  locality here = locality::ours(values);
};

} // namespace

result<join_result> join_by_launcher(progress_engine& progress, const config& values,
                                     extra_pollers& extra) {
  const auto job = make_bootstrap(values);
  if (!job)
    return tl::unexpected{job.error()};
  // The descriptors that all of a user's processes have in transit count against this limit too.
  make_room_for_peers(static_cast<std::size_t>((*job)->size()) * values.pollers);
  const auto chosen = given_secret(values);
  if (!chosen)
    return tl::unexpected{chosen.error()};
  const launched_process self{progress, values, extra, **job,
                              chosen->empty() ? (*job)->secret() : *chosen};
  const auto members = (*job)->running().map(records_in);
  if (!members)
    return tl::unexpected{members.error()};
  if (!members->empty())
    if (auto joined = self.rejoin(*members); joined || joined.error().code() != errc::unreachable)
      return joined;
  // Nobody outside knows the launcher's secret.
  return self.start_job(!chosen->empty());
}

} // namespace tutti::detail
