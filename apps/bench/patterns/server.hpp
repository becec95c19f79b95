#pragma once

// A server with clients, which shows on two cores what a rank of a wide host sees: many peers, of
// which one speaks at a time. bind.sh gives one core to the server and the other to the clients.

#include "pattern.hpp"

#include <cmath>
#include <thread>

namespace bench::patterns {

/// A turn has room for a client to wake, to compute and to make its round trip.
inline constexpr double turn_seconds = 400e-6;
inline constexpr double computing_seconds = 200e-6;

/// No other pattern has this tag, so the server cannot take a message of the next row.
inline constexpr int question_tag = 2;

/// The tag of an answer. Clients know nothing of each other, so the server says what counts.
enum phase : int { warming, timed, last };

/// Echoes words from any source. A phase lasts until every client has had its share of answers.
inline void serve(const trial& at) {
  const int clients = at.net.size() - 1;
  // Open MPI gives a peer its quickest channel only after 16 messages.
  const int share = at.how.once ? 2 : std::max(20, 300 / clients);
  for (const phase tag : {warming, timed, last}) {
    std::vector<int> owed(at.net.size(), tag == last ? 1 : share);
    for (int waiting = clients; waiting > 0;) {
      std::byte word[8];
      MPI_Status status;
      MPI_Recv(word, sizeof word, MPI_BYTE, MPI_ANY_SOURCE, question_tag, MPI_COMM_WORLD, &status);
      MPI_Send(word, sizeof word, MPI_BYTE, status.MPI_SOURCE, tag, MPI_COMM_WORLD);
      if (--owed[status.MPI_SOURCE] == 0)
        --waiting;
    }
  }
}

/// The clock deals out the turns, so a client waits outside the library, and skips any it misses.
inline void sleep_until_turn(const mpi_backend& net) {
  const double cycle = turn_seconds * (net.size() - 1);
  const double late = std::fmod(now() - turn_seconds * net.rank(), cycle);
  std::this_thread::sleep_for(std::chrono::duration<double>{cycle - late});
}

/// Returns the median seconds of this client's timed round trips.
inline double be_client(const mpi_backend& net) {
  std::vector<double> times;
  for (std::uint64_t serial = 0;; ++serial) {
    std::byte question[8], answer[8];
    MPI_Status status;
    write_message<coverage::whole>(question, stamp(net, serial, net.rank()));
    sleep_until_turn(net);
    spin_until(now() + computing_seconds);
    const double start = now();
    MPI_Send(question, sizeof question, MPI_BYTE, root, question_tag, MPI_COMM_WORLD);
    MPI_Recv(answer, sizeof answer, MPI_BYTE, root, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    const double seconds = now() - start;
    check_message<coverage::whole>(answer, stamp(net, serial, net.rank()));
    if (status.MPI_TAG == last)
      return median(times);
    if (status.MPI_TAG == timed)
      times.push_back(seconds);
  }
}

/// Nanoseconds for a round trip: the median over the clients of their medians.
inline double time_server(const trial& at) {
  double own = 0;
  if (at.net.rank() == root)
    serve(at);
  else
    own = be_client(at.net);
  std::vector<double> all(at.net.size());
  MPI_Gather(&own, 1, MPI_DOUBLE, all.data(), 1, MPI_DOUBLE, root, MPI_COMM_WORLD);
  return median(std::span{all}.subspan(1)) * 1e9;
}

inline constexpr pattern server_patterns[] = {{"server", suffix::clients, time_server}};

} // namespace bench::patterns
