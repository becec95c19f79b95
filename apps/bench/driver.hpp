#pragma once

// Times rows and prints the results, in the same way for every backend.

#include "distance.hpp"
#include "plan.hpp"
#include "rows.hpp"
#include "window_rows.hpp"

#include <chrono>
#include <utility>

namespace bench {

inline constexpr double usual_batch_seconds = 0.015;
inline constexpr double short_batch_seconds = 0.005;
inline constexpr std::size_t timed_batches = 7;

inline double median(std::span<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// With `--distance`, the distance between the first two ranks after each batch.
struct distance_log {
  std::optional<distance_gauge> gauge;
  std::vector<double> readings;

  void read() {
    if (gauge)
      readings.push_back(gauge->read());
  }

  /// The median of the last row's timed batches, or nothing if none was read.
  std::optional<double> take() {
    auto all = std::exchange(readings, {});
    if (all.size() < timed_batches)
      return std::nullopt;
    return median(std::span{all}.last(timed_batches));
  }
};

/// How a job times its rows.
struct timing {
  double batch_seconds;
  bool once; ///< See `options::once`.
  distance_log distances;
};

/// Finds how many steps fill a batch, warming up on the way. `time_batch(steps)` returns the same
/// seconds on every rank, so all find the same count.
std::uint64_t calibrate(auto& time_batch, double batch_seconds) {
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
double median_step(auto& time_batch, double batch_seconds = usual_batch_seconds) {
  const auto steps = calibrate(time_batch, batch_seconds);
  std::array<double, timed_batches> batches{};
  for (double& seconds : batches)
    seconds = time_batch(steps);
  return median(batches) * 1e9 / static_cast<double>(steps);
}

/// Nanoseconds for one step on the slowest rank. All ranks call `batch(steps)` together.
double time_steps(backend auto& net, timing& how, auto batch) {
  using clock = std::chrono::steady_clock;
  const auto time_batch = [&](std::uint64_t steps) {
    net.barrier();
    const auto start = clock::now();
    batch(steps);
    const double seconds = net.largest(std::chrono::duration<double>{clock::now() - start}.count());
    how.distances.read();
    return seconds;
  };
  constexpr int few = 3;
  return how.once ? time_batch(few) * 1e9 / few : median_step(time_batch, how.batch_seconds);
}

/// Nanoseconds for one operation of `row`, on the slowest rank.
template <coverage Timed = coverage::ends, class Row>
double measure(backend auto& net, timing& how, Row row) {
  std::uint64_t serial = 0;
  row.template step<coverage::whole>(net, serial++);
  const double each = time_steps(net, how, [&](std::uint64_t steps) {
    for (std::uint64_t i = 0; i < steps; ++i)
      row.template step<Timed>(net, serial++);
  });
  row.template step<coverage::whole>(net, serial++);
  return each / Row::operations;
}

double run_row(backend auto& net, timing& how, const row_spec& row) {
  const auto measure_sized = [&](auto made) {
    return row.fresh ? measure<coverage::whole>(net, how, std::move(made))
                     : measure(net, how, std::move(made));
  };
  switch (row.kind) {
  case pattern::latency:
    return measure_sized(latency_row{row.bytes});
  case pattern::stream:
    return measure_sized(stream_row{row.bytes});
  case pattern::match:
    return measure(net, how, match_row{});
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
    return row.kind == pattern::put ? measure(net, how, put_row{target, row.bytes})
                                    : measure(net, how, get_row{target, row.bytes});
  }
  case pattern::barrier:
    break;
  }
  return measure(net, how, barrier_row{});
}

inline void print_line(const std::string& name, double nanoseconds) {
  if (nanoseconds < 1e3)
    std::printf("%-28s %8.1f ns\n", name.c_str(), nanoseconds);
  else if (nanoseconds < 1e6)
    std::printf("%-28s %8.2f us\n", name.c_str(), nanoseconds / 1e3);
  else
    std::printf("%-28s %8.2f ms\n", name.c_str(), nanoseconds / 1e6);
  std::fflush(stdout);
}

/// What a benchmark program says about itself.
struct program_text {
  const char* name;
  const char* arguments;
  std::string rows;
};

/// Runs one rank of a benchmark, and returns its exit status. Only rank 0 prints, and only it
/// fails for a bad command line: another rank's failure could end it before it has said why.
template <class Row>
int run(backend auto& net, const plan<Row>& todo, const program_text& about) {
  const bool prints = net.rank() == 0;
  if (!todo.problem.empty()) {
    if (prints)
      std::fprintf(stderr, "%s: %s\n", about.name, todo.problem.c_str());
    return prints ? 2 : 0;
  }
  if (todo.help) {
    if (prints)
      std::printf("Usage: %s %s\n%s\n", about.name, about.arguments, about.rows.c_str());
    return 0;
  }
  if (todo.one_barrier) {
    net.barrier();
    if (prints && todo.json)
      std::printf("{}\n");
    return 0;
  }

  if (prints && !todo.json)
    std::printf("%-28s %11s\n", "row", "time");
  timing how{todo.short_batches ? short_batch_seconds : usual_batch_seconds, todo.once};
  if (todo.distance)
    how.distances.gauge.emplace(net);
  std::string members;
  const auto record = [&](const std::string& name, double nanoseconds) {
    members += (members.empty() ? "\"" : ", \"") + name + "\": " + std::to_string(nanoseconds);
    if (prints && !todo.json)
      print_line(name, nanoseconds);
  };
  for (const auto& row : todo.rows) {
    record(row.name, run_row(net, how, row));
    if (const auto distance = how.distances.take())
      record(row.name + "_distance", *distance);
  }
  if (prints && todo.json)
    std::printf("{%s}\n", members.c_str());
  std::fflush(stdout);
  return 0;
}

/// Runs one rank of `tutti bench`.
int run(backend auto& net, std::span<char* const> arguments) {
  return run(net, make_plan(arguments, net.size()),
             {"tutti bench", "[-n N] [--json] [ROW...]", known_rows()});
}

} // namespace bench
