#pragma once

// Times rows and prints the results, in the same way for every backend.

#include "distance.hpp"
#include "plan.hpp"
#include "rows.hpp"
#include "window_rows.hpp"

#include <chrono>
#include <utility>

namespace bench {

inline constexpr double batch_seconds = 0.015;
inline constexpr std::size_t timed_batches = 7;

/// With `--distance`, the distance between the first two ranks after each batch.
struct distance_log {
  std::optional<distance_gauge> gauge;
  std::vector<double> readings;

  /// The median of the last row's timed batches, or nothing if none was read.
  std::optional<double> take() {
    auto all = std::exchange(readings, {});
    if (all.size() < timed_batches)
      return std::nullopt;
    const auto timed = std::span{all}.last(timed_batches);
    std::ranges::sort(timed);
    return timed[timed_batches / 2];
  }
};

/// Finds how many steps fill a batch, warming up on the way. `time_batch(steps)` returns the same
/// seconds on every rank, so all find the same count.
std::uint64_t calibrate(auto& time_batch) {
  constexpr std::uint64_t growth = 8;
  std::uint64_t steps = 1;
  double previous = 0;
  for (;;) {
    const double each = time_batch(steps) / static_cast<double>(steps);
    // Takes the faster of two batches, so that one preemption does not leave the batches too short.
    const double fitting = batch_seconds / std::max(std::min(each, previous), 1e-10);
    const auto wanted = std::max<std::uint64_t>(1, static_cast<std::uint64_t>(fitting));
    if (wanted <= 2 * steps)
      return wanted;
    if (each < batch_seconds / 2)
      steps = std::min(wanted, steps * growth);
    previous = each;
  }
}

/// Nanoseconds for one step: the median of several batches.
double median_step(auto& time_batch) {
  const auto steps = calibrate(time_batch);
  std::array<double, timed_batches> batches{};
  for (double& seconds : batches)
    seconds = time_batch(steps);
  std::ranges::sort(batches);
  return batches[batches.size() / 2] * 1e9 / static_cast<double>(steps);
}

/// Nanoseconds for one operation of `row`, on the slowest rank.
template <coverage Timed = coverage::ends, class Row>
double measure(backend auto& net, distance_log& distances, Row row) {
  using clock = std::chrono::steady_clock;
  std::uint64_t serial = 0;
  const auto time_batch = [&](std::uint64_t steps) {
    net.barrier();
    const auto start = clock::now();
    for (std::uint64_t i = 0; i < steps; ++i)
      row.template step<Timed>(net, serial++);
    const double seconds = net.largest(std::chrono::duration<double>{clock::now() - start}.count());
    if (distances.gauge)
      distances.readings.push_back(distances.gauge->read());
    return seconds;
  };

  row.template step<coverage::whole>(net, serial++);
  const double each = median_step(time_batch);
  row.template step<coverage::whole>(net, serial++);
  return each / Row::operations;
}

double run_row(backend auto& net, distance_log& distances, const row_spec& row) {
  const auto measure_sized = [&](auto made) {
    return row.fresh ? measure<coverage::whole>(net, distances, std::move(made))
                     : measure(net, distances, std::move(made));
  };
  switch (row.kind) {
  case pattern::latency:
    return measure_sized(latency_row{row.bytes});
  case pattern::stream:
    return measure_sized(stream_row{row.bytes});
  case pattern::match:
    return measure(net, distances, match_row{});
  case pattern::allreduce:
    return measure_sized(allreduce_row{row.bytes});
  case pattern::bcast:
    return measure_sized(bcast_row{row.bytes});
  case pattern::actors:
    if constexpr (requires { net.time_actors(row.name); })
      return net.time_actors(row.name);
    else
      fail("this library has no actors");
  case pattern::start:
    if constexpr (requires { net.time_start(row.bytes); })
      return net.time_start(row.bytes);
    else
      fail("only compare.py times this library's start");
  case pattern::alltoall:
    return measure_sized(alltoall_row{row.bytes, net.size()});
  case pattern::put:
  case pattern::get: {
    auto target = net.allocate_window(row.bytes);
    return row.kind == pattern::put ? measure(net, distances, put_row{target, row.bytes})
                                    : measure(net, distances, get_row{target, row.bytes});
  }
  case pattern::barrier:
    break;
  }
  return measure(net, distances, barrier_row{});
}

inline void print_line(const std::string& name, double nanoseconds) {
  if (nanoseconds < 1e3)
    std::printf("%-24s %8.1f ns\n", name.c_str(), nanoseconds);
  else if (nanoseconds < 1e6)
    std::printf("%-24s %8.2f us\n", name.c_str(), nanoseconds / 1e3);
  else
    std::printf("%-24s %8.2f ms\n", name.c_str(), nanoseconds / 1e6);
  std::fflush(stdout);
}

/// Runs one rank of the benchmark, and returns its exit status. Only rank 0 prints, and only it
/// fails for a bad command line: another rank's failure could end it before it has said why.
int run(backend auto& net, std::span<char* const> arguments) {
  const bool prints = net.rank() == 0;
  const auto todo = make_plan(arguments, net.size());
  if (!todo.problem.empty()) {
    if (prints)
      std::fprintf(stderr, "tutti bench: %s\n", todo.problem.c_str());
    return prints ? 2 : 0;
  }
  if (todo.help) {
    if (prints)
      std::printf("Usage: tutti bench [-n N] [--json] [ROW...]\n%s\n", known_rows().c_str());
    return 0;
  }
  if (todo.one_barrier) {
    net.barrier();
    if (prints && todo.json)
      std::printf("{}\n");
    return 0;
  }

  if (prints && !todo.json)
    std::printf("%-24s %11s\n", "row", "time");
  distance_log distances;
  if (todo.distance)
    distances.gauge.emplace(net);
  std::string members;
  const auto record = [&](const std::string& name, double nanoseconds) {
    members += (members.empty() ? "\"" : ", \"") + name + "\": " + std::to_string(nanoseconds);
    if (prints && !todo.json)
      print_line(name, nanoseconds);
  };
  for (const auto& row : todo.rows) {
    record(row.name, run_row(net, distances, row));
    if (const auto distance = distances.take())
      record(row.name + "_distance", *distance);
  }
  if (prints && todo.json)
    std::printf("{%s}\n", members.c_str());
  std::fflush(stdout);
  return 0;
}

} // namespace bench
