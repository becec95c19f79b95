#include "actors/node/entrance.hpp"
#include "runtime/base/failure.hpp"
#include "runtime/bootstrap/bootstrap.hpp"
#include "transports/catalogue/catalogue.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <unistd.h>

// A job starts with two exchanges. The first tells who lives where, which decides whether to listen
// beyond loopback and whether to spin. The second passes the records, which the launcher keeps for
// processes that it restarts.

namespace tutti::detail {

namespace {

/// Ranks that cut a collective differently, or choose another algorithm, would never meet.
result<void> compare_terms(const std::vector<residence>& all) {
  for (std::size_t rank = 1; rank < all.size(); ++rank)
    if (const auto differing = differing_terms(all.front().terms, all[rank].terms))
      return failure(errc::incompatible, "start a node",
                     fmt::format("rank 0 has {}, but rank {} has {}", differing->first, rank,
                                 differing->second),
                     static_cast<int>(rank));
  return {};
}

/// Leaves out the cards that are none.
std::vector<record> records_in(const std::vector<std::string>& cards) {
  std::vector<record> found;
  for (std::string_view bytes : cards)
    if (auto each = record::take(bytes))
      found.push_back(std::move(*each));
  return found;
}

/// Where rank 0 listens, and on a fixed port will again. Those who have joined from outside may
/// outlive all of the launcher's ranks, and then find the new job there.
std::string home_of(const entry_pass& pass) {
  const auto routes =
      tcp_routes(pass.transports, pass.peers.address(process_at(0), "tcp").value_or(""));
  return routes.empty() ? "" : routes.front();
}

struct open_doors {
  transport_list transports;
  std::string further_card;
};

struct launched_process {
  result<entry_pass> found_job(bool open_to_others) const {
    const auto cards = job.exchange(here.card());
    if (!cards)
      return tl::unexpected{cards.error()};
    std::vector<residence> all;
    std::ranges::transform(*cards, std::back_inserter(all), residence::from);
    if (const auto agreed = compare_terms(all); !agreed)
      return tl::unexpected{agreed.error()};

    const process_id self = process_at(job.rank());
    entry_pass pass{credentials_for(self, 0, values, secret)};
    std::string card;
    if (job.size() > 1 || open_to_others) {
      auto ways = listen(std::ranges::count(all, here.host(), &residence::host) == job.size());
      if (!ways)
        return tl::unexpected{ways.error()};
      pass.transports = std::move(ways->transports);
      card = directory::card(pass.transports) + ways->further_card;
    }
    const record own{.id = self,
                     .host = here.host(),
                     .host_name = here.host_name,
                     .card = std::move(card),
                     .pid = static_cast<std::uint32_t>(::getpid())};
    const auto records = job.exchange(own.encode()).map(records_in);
    if (!records)
      return tl::unexpected{records.error()};
    if (records->size() != all.size())
      return failure(errc::protocol_error, "join the job", "a rank's addresses make no sense");
    // One launcher may start many jobs with one secret, and proves deaths to each apart.
    pass.self.hello.job = job.number();
    for (const record& each : *records)
      pass.peers.add_initial_rank(each.host, each.host_name, each.card, each.pid);
    std::ranges::transform(all, std::back_inserter(pass.seats), &residence::seat);
    if (open_to_others && values.ports.first != 0)
      pass.home = home_of(pass);
    return pass;
  }

  /// The code is `unreachable` if they have all gone meanwhile.
  result<entry_pass> rejoin(const std::vector<record>& members) const {
    const bool one_host =
        std::ranges::count(members, here.host(), &record::host) == std::ssize(members);
    auto ways = listen(one_host);
    if (!ways)
      return tl::unexpected{ways.error()};
    const auto look = [this] {
      auto running = records_in(job.running().value_or(std::vector<std::string>{}));
      const bool nobody = running.empty();
      return join_client::leads{.members = std::move(running), .last_chance = nobody};
    };
    auto pass = apply_for_entry(context, {.owner = *context.loop,
                                          .values = values,
                                          .secret = secret,
                                          .transports = std::move(ways->transports),
                                          .host = here.host(),
                                          .host_name = here.host_name,
                                          .look = look,
                                          .further_card = std::move(ways->further_card)});
    if (pass)
      job.tell_rejoined(pass->peers.at(job.rank())->encode());
    return pass;
  }

  result<open_doors> listen(bool one_host) const {
    const auto open = [&](poller& loop, const config& chosen) {
      return open_transports(loop, chosen, one_host ? reach::this_host : reach::other_hosts,
                             secret);
    };
    auto ways = open(*context.loop, values);
    if (!ways)
      return tl::unexpected{ways.error()};
    return further.listen(*ways, values, open).map([&](std::string rest) {
      return open_doors{std::move(*ways), std::move(rest)};
    });
  }

  engine& context;
  const config& values;
  further_pollers& further;
  bootstrap& job;
  std::string secret;
  residence here = residence::ours(values);
};

} // namespace

result<entry_pass> enter_by_launcher(engine& context, const config& values,
                                     further_pollers& further) {
  const auto job = make_bootstrap(values);
  if (!job)
    return tl::unexpected{job.error()};
  const auto chosen = given_secret(values);
  if (!chosen)
    return tl::unexpected{chosen.error()};
  const launched_process self{context, values, further, **job,
                              chosen->empty() ? (*job)->secret() : *chosen};
  const auto members = (*job)->running().map(records_in);
  if (!members)
    return tl::unexpected{members.error()};
  if (!members->empty())
    if (auto pass = self.rejoin(*members); pass || pass.error().code() != errc::unreachable)
      return pass;
  // Nobody outside knows the launcher's secret.
  return self.found_job(!chosen->empty());
}

} // namespace tutti::detail
