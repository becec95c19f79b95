#include "actors/node/start_node.hpp"

#include "actors/caf/scheduler.hpp"
#include "actors/core/tracer.hpp"
#include "actors/membership/join_server.hpp"
#include "actors/membership/membership.hpp"
#include "actors/node/join_steps.hpp"
#include "actors/remote/courier.hpp"
#include "runtime/base/descriptor_room.hpp"
#include "runtime/base/forks.hpp"
#include "runtime/bootstrap/bootstrap.hpp"
#include "runtime/plugins/plugin.hpp"
#include "runtime/progress/worker_pool.hpp"
#include "runtime/topology/topology.hpp"

namespace tutti::detail {

namespace {

/// The processes that share this kernel's CPUs, this one included.
struct cpu_sharers {
  std::vector<std::vector<int>> cpus;
  /// How many of them have a lower rank.
  int before = 0;
};

cpu_sharers find_sharers(const join_result& joined) {
  const process_id self = joined.self.hello.from;
  cpu_sharers found;
  const auto add = [&](std::size_t rank, std::vector<int> cpus) {
    found.cpus.push_back(std::move(cpus));
    found.before += rank < index_of(self) ? 1 : 0;
  };
  for (std::size_t rank = 0; rank < joined.cpu_affinities.size(); ++rank)
    if (joined.cpu_affinities[rank].kernel == joined.cpu_affinities[index_of(self)].kernel)
      add(rank, joined.cpu_affinities[rank].cpus());
  // A process that joins later gets no affinities, and assumes that its host's others have its own.
  if (joined.cpu_affinities.empty())
    for (const process_id each : joined.peers.living())
      if (joined.peers.same_host(each, self))
        add(index_of(each), allowed_cpus());
  return found;
}

/// Gives every poller a driver whose idle policy suits the contention for its CPUs. Each poller of
/// each process counts as a rival.
result<void> choose_drivers(progress_engine& first, extra_pollers& extra, const config& values,
                            const cpu_sharers& sharers) {
  std::vector<std::vector<int>> rivals;
  for (const auto& cpus : sharers.cpus)
    rivals.insert(rivals.end(), values.pollers, cpus);
  const auto idle = idle_policy::choose(values.spin, allowed_cpus(), rivals, cpu_quota(),
                                        sharers.before * values.pollers);
  std::vector all{&first};
  for (const auto& each : extra.each)
    all.push_back(each.progress.get());
  for (progress_engine* each : all) {
    each->threads.reset();
    auto threads = driver::make(*each->loop, idle);
    if (!threads)
      return tl::unexpected{threads.error()};
    each->threads = std::move(*threads);
    each->threads->disable_in_forks();
  }
  return {};
}

result<void> start_threads(poller_assembly& node) {
  std::vector<driver*> drivers;
  for (const node_context* each : node.pollers()) {
    node.of_poller(each->index()).own_courier().warn_of_slow_code();
    drivers.push_back(&each->threads());
  }
  const bool in_background = node.values().background_progress;
  auto running = in_background ? driver::start_standby_thread(drivers) : result<void>{};
  for (const node_context* each : node.pollers())
    if (running && in_background)
      running = each->threads().start_progress_thread(node.of_poller(each->index()).place().cpus);
  if (auto workers = workers_of(node.system()); running && workers) {
    workers->follow(node.threads().idle());
    // Only the first poller carries the messages of remote actors.
    running = node.threads().lend_polling_to(std::move(workers));
  }
  // The threads that did start must not outlast the actors.
  if (!running)
    for (driver* each : drivers)
      each->retire();
  return running;
}

} // namespace

std::shared_ptr<poller_assembly> make_node(config values, std::shared_ptr<caf::actor_system> system,
                                           std::shared_ptr<progress_engine> progress,
                                           join_result joined, poller_place place,
                                           std::vector<poller_assembly::extra_parts> extra) {
  values.addresses.rank_0 = std::move(joined.rank_0_address);
  auto assembly = std::make_shared<poller_assembly>(poller_assembly::parts{
      std::move(values), std::move(system), std::move(progress), std::move(joined.self),
      std::move(joined.peers), std::move(joined.transports), std::move(place), std::move(extra)});
  if (joined.earlier)
    assembly->endpoints().connections().take_over(*joined.earlier);
  return assembly;
}

result<std::shared_ptr<poller_assembly>> join_job(config values,
                                                  std::shared_ptr<caf::actor_system> system) {
  drop_inherited_rank(values);
  const auto trace_file = tracer::find_output(values);
  if (!trace_file)
    return tl::unexpected{trace_file.error()};
  close_descriptors_in_forks();
  if (!*trace_file)
    close_in_forks(values.trace_fd);
  static const real_clock wall;
  // The idle policy depends on the other processes, so `choose_drivers` replaces this driver.
  const auto progress = progress_engine::make(wall, {});
  if (!progress)
    return tl::unexpected{progress.error()};
  progress_engine& own = **progress;
  if (const auto loaded = load_algorithms(values); !loaded)
    return tl::unexpected{loaded.error()};
  auto extra = extra_pollers::plan(values, wall);
  if (!extra)
    return tl::unexpected{extra.error()};
  auto joined = values.address.empty() ? join_by_launcher(own, values, *extra)
                                       : join_by_address(own, values, *extra);
  if (!joined)
    return tl::unexpected{joined.error()};

  make_room_for_peers(joined->peers.size() * values.pollers);
  const auto sharers = find_sharers(*joined);
  if (const auto chosen = choose_drivers(own, *extra, values, sharers); !chosen)
    return tl::unexpected{chosen.error()};
  if (values.bind != binding::none)
    if (const auto bound = bind_this_thread(values.bind, sharers.before); !bound)
      return tl::unexpected{bound.error()};

  note_addresses(values, *joined);
  const credentials self = joined->self;
  auto assembly = make_node(std::move(values), std::move(system), *progress, std::move(*joined),
                            std::move(extra->first_place), std::move(extra->each));
  for (node_context* each : assembly->pollers()) {
    const auto& own_cpus = assembly->of_poller(each->index()).place().cpus;
    each->note_bound_cpus(own_cpus.empty() ? bound_cpus() : own_cpus);
  }
  assembly->members().joins()->publish_owner_token(self);
  if (const auto running = start_threads(*assembly); !running)
    return tl::unexpected{running.error()};
  return assembly;
}

} // namespace tutti::detail
