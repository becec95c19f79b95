// k-means over the ranks of a job: `tutti run -n 4 tutti-kmeans`.

#include "actors.hpp"
#include "csv.hpp"
#include "options.hpp"
#include "persist.hpp"

#include <array>
#include <chrono>
#include <numeric>

namespace kmeans {
namespace {

constexpr int bad_input = 2;

int fail(const std::string& why, int status = 1) {
  std::fprintf(stderr, "tutti-kmeans: %s\n", why.c_str());
  return status;
}

/// Only rank 0 reports bad input and fails for it: another rank's failure could end rank 0 before
/// it has said why.
int refuse(const tutti::communicator& world, const std::string& why) {
  return world.rank() == 0 ? fail(why, bad_input) : 0;
}

/// Gives every rank the table that rank 0 has, so the file need be on one host only.
attempt share(const tutti::communicator& world, table& read) {
  std::string names;
  for (const auto& name : read.columns)
    names += name + '\0';
  std::array shape{read.points.dimensions, read.points.values.size(), names.size()};
  const auto shared = world.broadcast(0, shape).wait().and_then([&] {
    read.points.dimensions = shape[0];
    read.points.values.resize(shape[1]);
    names.resize(shape[2]);
    return tutti::wait_all(world.broadcast(0, read.points.values), world.broadcast(0, names));
  });
  if (!shared)
    return tl::unexpected{shared.error().message()};
  read.columns.clear();
  for (std::size_t start = 0; start < names.size(); start = names.find('\0', start) + 1)
    read.columns.emplace_back(&names[start]);
  return {};
}

void print_clusters(solution& found, const std::vector<std::string>& columns) {
  std::vector<std::size_t> order(found.centres.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](auto i) { return std::pair{-found.total.size(i), i}; });

  std::printf("\n%7s %10s", "cluster", "size");
  for (const auto& name : columns)
    std::printf(" %13s", name.c_str());
  for (std::size_t place = 0; place < order.size(); ++place) {
    std::printf("\n%7zu %10.0f", place + 1, found.total.size(order[place]));
    for (std::size_t axis = 0; axis < columns.size(); ++axis)
      std::printf(" %*.7g", std::max(13, static_cast<int>(columns[axis].size())),
                  found.centres[order[place]][axis]);
  }
  std::printf("\n\n");
}

int run(caf::actor_system& system, tutti::communicator& world, const options& chosen) {
  const auto start = std::chrono::steady_clock::now();
  auto data = planted_points(chosen.points, chosen.clusters, chosen.seed);
  std::vector<std::string> columns{"x", "y", "z"};
  if (chosen.file) {
    tl::expected<table, std::string> read;
    bool has_it = false;
    const auto shared = persist(world, [&] {
      if (world.rank() == 0 && !has_it)
        read = read_csv(*chosen.file);
      table none;
      auto outcome = share(world, read ? *read : none);
      has_it = world.rank() == 0 || outcome;
      return outcome;
    });
    if (!shared)
      return fail(shared.error());
    if (!read)
      return refuse(world, read.error());
    for (const auto& notice : read->notices)
      std::fprintf(stderr, "tutti-kmeans: %s\n", notice.c_str());
    columns = std::move(read->columns);
    data = listed_points(std::move(read->points));
  }
  if (data.size < chosen.clusters)
    return refuse(world, std::to_string(data.size) + " points are too few for " +
                             std::to_string(chosen.clusters) + " clusters; give a smaller -k");

  if (world.rank() == 0) {
    std::printf("k-means: points %zu, dimensions %zu, clusters %zu, ranks %d\n", data.size,
                data.dimensions, chosen.clusters, world.size());
    std::fflush(stdout);
  }
  centre_history history{{1, first_centres(data, chosen.clusters, chosen.seed)}};
  outcome found;
  const auto clustered = persist(world, [&] {
    found = cluster(system, world, data, history);
    return found.map([](const solution&) {});
  });
  if (!clustered)
    return fail(clustered.error());

  bool printed = false;
  const auto told = persist(world, [&] {
    if (world.rank() == 0 && !std::exchange(printed, true)) {
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
      print_clusters(*found, columns);
      std::printf("%s after iteration %d, in %.2f s\n", found->settled ? "Settled" : "Still moving",
                  found->iterations, taken.count());
      std::fflush(stdout);
    }
    return attempt{};
  });
  return told ? 0 : fail(told.error());
}

int run(caf::actor_system& system, tutti::communicator world, int argc, char** argv) {
  const auto chosen = parse_options(argc, argv);
  if (!chosen)
    return refuse(world, chosen.error());
  if (chosen->help) {
    if (world.rank() == 0)
      std::fputs(usage, stdout);
    return 0;
  }
  try {
    return run(system, world, *chosen);
  } catch (const std::bad_alloc&) {
    return fail("rank " + std::to_string(world.rank().value()) + " has no memory for its points");
  }
}

} // namespace
} // namespace kmeans

int main(int argc, char** argv) {
  caf::actor_system_config config;
  tutti::prepare<caf::id_block::kmeans_types>(config);
  caf::actor_system system{config};

  auto node = tutti::node::start(system);
  if (!node)
    return kmeans::fail(node.error().message());
  if (node->incarnation() != 0)
    return 0; // the others have taken over the share of the process before this one
  const int status = kmeans::run(system, tutti::communicator::world(*node), argc, argv);
  if (const auto stopped = node->stop(); !stopped && status == 0)
    return kmeans::fail(stopped.error().message());
  return status;
}
