#include "bootstrap.hpp"
#include "catalogue.hpp"
#include "failure.hpp"
#include "node_core.hpp"
#include "topology.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include <sys/stat.h>

// A node starts with two exchanges. The first tells who lives where, which decides whether to
// listen beyond loopback and whether to spin. The second passes the addresses.

namespace tutti::detail {

namespace {

struct residence {
  /// Ranks on one kernel share its CPUs.
  std::string kernel;
  /// Those that also share a network namespace are on one host.
  std::string network;
  std::string host_name;
  /// The settings that must be equal on all ranks, as words.
  std::string terms;
  std::vector<int> cpus;

  static residence ours(const config& values) {
    residence here{
        .host_name = detail::host_name(), .terms = common_terms(values), .cpus = allowed_cpus()};
    if (!(std::ifstream{"/proc/sys/kernel/random/boot_id"} >> here.kernel))
      here.kernel = here.host_name;
    struct stat space{};
    ::stat("/proc/thread-self/ns/net", &space);
    here.network = std::to_string(space.st_ino);
    return here;
  }

  std::string card() const {
    std::string text = kernel + '\n' + network + '\n' + host_name + '\n' + terms + '\n';
    for (const int cpu : cpus)
      text += std::to_string(cpu) + ' ';
    return text;
  }

  static residence from(const std::string& card) {
    residence there;
    std::istringstream in{card};
    for (std::string* line : {&there.kernel, &there.network, &there.host_name, &there.terms})
      std::getline(in, *line);
    for (int cpu = 0; in >> cpu;)
      there.cpus.push_back(cpu);
    return there;
  }

  std::string host() const { return kernel + network; }
};

result<std::vector<residence>> meet(bootstrap& job, const config& values) {
  return job.exchange(residence::ours(values).card())
      .map([](const std::vector<std::string>& cards) {
        std::vector<residence> all;
        std::ranges::transform(cards, std::back_inserter(all), residence::from);
        return all;
      });
}

/// Ranks that cut a collective differently, or choose another algorithm, would never meet.
result<void> compare_terms(const std::vector<residence>& all) {
  for (std::size_t rank = 1; rank < all.size(); ++rank) {
    std::istringstream firsts{all.front().terms};
    std::istringstream others{all[rank].terms};
    for (std::string first, other; firsts >> first && others >> other;)
      if (first != other)
        return failure(errc::incompatible, "start a node",
                       fmt::format("rank 0 has {}, but rank {} has {}", first, rank, other),
                       static_cast<int>(rank));
  }
  return {};
}

/// Binds this thread by its place among the ranks on this kernel.
result<void> bind_among(const std::vector<residence>& all, int rank, binding to) {
  const auto before =
      std::ranges::count(all.begin(), all.begin() + rank, all[rank].kernel, &residence::kernel);
  return to == binding::none ? result<void>{} : bind_this_thread(to, static_cast<int>(before));
}

idle_policy choose_idle_policy(const std::vector<residence>& all, int rank, duration spin) {
  std::vector<std::vector<int>> neighbours;
  for (const residence& each : all)
    if (each.kernel == all[rank].kernel)
      neighbours.push_back(each.cpus);
  return idle_policy::choose(spin, all[rank].cpus, neighbours, cpu_quota());
}

directory make_directory(const std::vector<residence>& all, const std::vector<std::string>& cards) {
  directory peers;
  for (std::size_t i = 0; i < all.size(); ++i)
    peers.add_founder(host_id_of(all[i].host()), all[i].host_name, cards[i]);
  return peers;
}

} // namespace

result<std::shared_ptr<engine>> engine::make(const clock& time, idle_policy idle) {
  auto loop = poller::make(time);
  if (!loop)
    return tl::unexpected{loop.error()};
  auto threads = driver::make(**loop, idle);
  if (!threads)
    return tl::unexpected{threads.error()};
  return std::make_shared<engine>(engine{std::move(*loop), std::move(*threads)});
}

result<std::shared_ptr<node_core>> node_core::join(const config& values, bootstrap& job,
                                                   std::shared_ptr<caf::actor_system> system) {
  static const real_clock wall;
  const auto all = meet(job, values);
  if (!all)
    return tl::unexpected{all.error()};
  if (const auto agreed = compare_terms(*all); !agreed)
    return tl::unexpected{agreed.error()};
  if (const auto bound = bind_among(*all, job.rank(), values.bind); !bound)
    return tl::unexpected{bound.error()};
  const auto context = engine::make(wall, choose_idle_policy(*all, job.rank(), values.spin));
  if (!context)
    return tl::unexpected{context.error()};

  const bool one_host =
      std::ranges::count(*all, all->front().host(), &residence::host) == job.size();
  result<std::vector<std::unique_ptr<transport>>> ways;
  // A job of one has nobody to listen for.
  if (job.size() > 1)
    ways = open_transports(*(*context)->loop, values,
                           one_host ? reach::this_host : reach::other_hosts, job.secret());
  if (!ways)
    return tl::unexpected{ways.error()};
  const auto cards = job.exchange(directory::card(*ways));
  if (!cards)
    return tl::unexpected{cards.error()};

  const greeting hello{.from = process_at(job.rank()),
                       .slab_count = static_cast<std::uint64_t>(values.slab_count),
                       .slab_size = values.slab_size.value()};
  auto core = std::make_shared<node_core>(parts{values,
                                                std::move(system),
                                                *context,
                                                {hello, job.secret()},
                                                make_directory(*all, *cards),
                                                std::move(*ways)});
  if (values.background_progress)
    if (const auto running = core->threads().start_progress_thread(); !running)
      return tl::unexpected{running.error()};
  return core;
}

} // namespace tutti::detail
