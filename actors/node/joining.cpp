#include "actors/node/joining.hpp"

#include "actors/core/tracer.hpp"
#include "actors/membership/join_server.hpp"
#include "actors/membership/membership.hpp"
#include "actors/node/entrance.hpp"
#include "actors/remote/courier.hpp"
#include "runtime/base/forks.hpp"
#include "runtime/bootstrap/bootstrap.hpp"
#include "runtime/topology/topology.hpp"

#include <algorithm>

namespace tutti::detail {

namespace {

/// The processes that share this kernel's CPUs, this one included.
struct cpu_sharers {
  std::vector<std::vector<int>> cpus;
  /// How many of them have a lower rank.
  int before = 0;
};

cpu_sharers find_sharers(const entry_pass& pass) {
  const process_id self = pass.self.hello.from;
  cpu_sharers found;
  const auto add = [&](std::size_t rank, std::vector<int> cpus) {
    found.cpus.push_back(std::move(cpus));
    found.before += rank < index_of(self) ? 1 : 0;
  };
  for (std::size_t rank = 0; rank < pass.seats.size(); ++rank)
    if (pass.seats[rank].kernel == pass.seats[index_of(self)].kernel)
      add(rank, pass.seats[rank].cpus());
  // One that joins later is not told, and takes those on its host to have the same CPUs.
  if (pass.seats.empty())
    for (const process_id each : pass.peers.living())
      if (pass.peers.same_host(each, self))
        add(index_of(each), allowed_cpus());
  return found;
}

/// Gives every poller a driver that suits the company, in which each poller counts as a process.
result<void> choose_drivers(engine& first, further_pollers& further, const config& values,
                            const cpu_sharers& sharers) {
  std::vector<std::vector<int>> rivals;
  for (const auto& cpus : sharers.cpus)
    rivals.insert(rivals.end(), values.pollers, cpus);
  const auto idle = idle_policy::choose(values.spin, allowed_cpus(), rivals, cpu_quota());
  std::vector all{&first};
  for (const auto& each : further.each)
    all.push_back(each.context.get());
  for (engine* each : all) {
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
    node.of_poller(each->index()).mail().warn_of_slow_code();
    drivers.push_back(&each->threads());
  }
  auto running = driver::start_standby_thread(drivers);
  for (const node_context* each : node.pollers())
    if (running)
      running = each->threads().start_progress_thread(node.of_poller(each->index()).place().cpus);
  // Those that run must not outlast the actors.
  if (!running)
    for (driver* each : drivers)
      each->retire();
  return running;
}

} // namespace

std::shared_ptr<poller_assembly> make_node(config values, std::shared_ptr<caf::actor_system> system,
                                           std::shared_ptr<engine> context, entry_pass pass,
                                           poller_place place,
                                           std::vector<poller_assembly::further_parts> further) {
  values.addresses.home = std::move(pass.home);
  auto core = std::make_shared<poller_assembly>(poller_assembly::parts{
      std::move(values), std::move(system), std::move(context), std::move(pass.self),
      std::move(pass.peers), std::move(pass.transports), std::move(place), std::move(further)});
  if (pass.earlier)
    core->endpoints().connections().take_over(*pass.earlier);
  return core;
}

result<std::shared_ptr<poller_assembly>> join_job(config values,
                                                  std::shared_ptr<caf::actor_system> system) {
  leave_parents_place(values);
  if (const auto usable = tracer::check(values); !usable)
    return tl::unexpected{usable.error()};
  close_descriptors_in_forks();
  close_in_forks(values.trace_fd);
  static const real_clock wall;
  // How to idle depends on who else has come, so the node gets another driver.
  const auto context = engine::make(wall, {});
  if (!context)
    return tl::unexpected{context.error()};
  engine& own = **context;
  auto further = further_pollers::plan(values, wall);
  if (!further)
    return tl::unexpected{further.error()};
  auto pass = values.address.empty() ? enter_by_launcher(own, values, *further)
                                     : enter_by_address(own, values, *further);
  if (!pass)
    return tl::unexpected{pass.error()};

  const auto sharers = find_sharers(*pass);
  if (const auto chosen = choose_drivers(own, *further, values, sharers); !chosen)
    return tl::unexpected{chosen.error()};
  if (values.bind != binding::none)
    if (const auto bound = bind_this_thread(values.bind, sharers.before); !bound)
      return tl::unexpected{bound.error()};

  note_addresses(values, *pass);
  const credentials self = pass->self;
  auto core = make_node(std::move(values), std::move(system), *context, std::move(*pass),
                        std::move(further->first_place), std::move(further->each));
  core->members().joins()->leave_pass(self);
  if (core->values().background_progress)
    if (const auto running = start_threads(*core); !running)
      return tl::unexpected{running.error()};
  return core;
}

} // namespace tutti::detail
