#pragma once

// Patterns in which two threads of every rank communicate at once, each with its like elsewhere.

#include "reducing.hpp"
#include "ring.hpp"

#include <thread>

namespace bench::patterns {

/// Nanoseconds for a step of both rows, each on a thread of its own. The calling thread is one of
/// them, and the other lasts for a batch.
template <class Row>
double time_two_threads(const trial& at, Row first, Row second) {
  std::uint64_t serial = 0;
  const auto run_both = [&]<coverage Cover>(std::uint64_t steps) {
    // The threads number their payloads differently, so that one cannot pass for the other's.
    const auto run_one = [&](Row& row, int index) {
      for (std::uint64_t i = serial; i < serial + steps; ++i)
        row.template step<Cover>(at.net, 2 * i + index);
    };
    std::thread other{run_one, std::ref(second), 1};
    run_one(first, 0);
    other.join();
    serial += steps;
  };
  run_both.template operator()<coverage::whole>(1);
  const double each = time_steps(at.net, at.how, [&](std::uint64_t steps) {
    run_both.template operator()<coverage::ends>(steps);
  });
  run_both.template operator()<coverage::whole>(1);
  return each;
}

/// The threads share a communicator, and have a tag each.
inline double time_threads_sendrecv(const trial& at) {
  using row = ring_row<by_sendrecv>;
  return time_two_threads(at, row{at, 0}, row{at, 1});
}

/// The threads have a communicator each.
inline double time_threads_allreduce(const trial& at) {
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  const double each = time_two_threads(at, reducing_row{at, result::on_all, allreduce},
                                       reducing_row{at, result::on_all, allreduce, copy});
  MPI_Comm_free(&copy);
  return each;
}

inline constexpr pattern thread_patterns[] = {
    {.name = "threads_sendrecv",
     .takes = suffix::bytes,
     .time = time_threads_sendrecv,
     .threads = true},
    {.name = "threads_allreduce",
     .takes = suffix::words,
     .time = time_threads_allreduce,
     .threads = true},
};

} // namespace bench::patterns
