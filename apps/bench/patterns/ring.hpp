#pragma once

// Patterns in which every rank sends one message to its right, and receives one from its left.

#include "pattern.hpp"

namespace bench::patterns {

/// A rank's place in the ring.
struct ring {
  explicit ring(const trial& at, int own_tag = 0)
      : memory(2, at.size), out(memory[0].data()), in(memory[1].data()), bytes(count(memory[0])),
        left(left_of(at.net)), right(right_of(at.net)), even(at.net.rank() % 2 == 0), tag(own_tag) {
  }

  void receive() const {
    MPI_Recv(in, bytes, MPI_BYTE, left, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }

  buffers<> memory;
  std::byte *out, *in;
  int bytes, left, right;
  bool even;
  int tag;
};

struct by_sendrecv : ring {
  using ring::ring;

  void exchange() const {
    MPI_Sendrecv(out, bytes, MPI_BYTE, right, tag, in, bytes, MPI_BYTE, left, tag, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
  }
};

struct by_probing : ring {
  using ring::ring;

  void exchange() const {
    MPI_Request sent = MPI_REQUEST_NULL;
    MPI_Isend(out, bytes, MPI_BYTE, right, tag, MPI_COMM_WORLD, &sent);
    for (int found = 0; found == 0;)
      MPI_Iprobe(left, tag, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    receive();
    MPI_Wait(&sent, MPI_STATUS_IGNORE);
  }
};

struct by_ssend : ring {
  using ring::ring;

  void exchange() const {
    if (!even)
      receive();
    MPI_Ssend(out, bytes, MPI_BYTE, right, tag, MPI_COMM_WORLD);
    if (even)
      receive();
  }
};

struct while_computing : ring {
  using ring::ring;

  void exchange() const {
    MPI_Request requests[2];
    MPI_Irecv(in, bytes, MPI_BYTE, left, tag, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(out, bytes, MPI_BYTE, right, tag, MPI_COMM_WORLD, &requests[1]);
    compute_and_wait(bytes, requests);
  }
};

struct by_persistent_requests : ring {
  explicit by_persistent_requests(const trial& at) : ring(at) {
    MPI_Recv_init(in, bytes, MPI_BYTE, left, tag, MPI_COMM_WORLD, &requests[0]);
    MPI_Send_init(out, bytes, MPI_BYTE, right, tag, MPI_COMM_WORLD, &requests[1]);
  }
  ~by_persistent_requests() {
    for (MPI_Request& each : requests)
      MPI_Request_free(&each);
  }

  void exchange() {
    MPI_Startall(2, requests);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  }

  MPI_Request requests[2];
};

/// Spends 3 ms outside the library before each exchange, and times only the exchange. All ranks
/// spin to one deadline, since equal amounts of work would end microseconds apart.
struct after_computing : by_sendrecv {
  explicit after_computing(const trial& at) : by_sendrecv(at), net(at.net) {}

  void exchange() {
    const double agreed = net.largest(now());
    if (agreed > now())
      fail("the ranks do not share a clock; run this row on one host");
    spin_until(agreed + 0.003);
    const double start = now();
    by_sendrecv::exchange();
    seconds = now() - start;
  }

  mpi_backend& net;
  double seconds = 0; ///< Of the last exchange.
};

/// One of the rings above, with a payload.
template <class Ring>
struct ring_row : Ring {
  static constexpr int operations = 1;

  using Ring::Ring;

  template <coverage Cover>
  void step(const mpi_backend& net, std::uint64_t serial) {
    write_message<Cover>(this->memory[0], stamp(net, serial, net.rank()));
    this->exchange();
    check_message<Cover>(this->memory[1], stamp(net, serial, this->left));
  }
};

/// The median over the exchanges of the slowest rank's time.
inline double time_after_computing(const trial& at) {
  ring_row<after_computing> row{at};
  std::vector<double> times(at.how.once ? 3 : 61);
  for (std::uint64_t serial = 0; double& seconds : times) {
    row.step<coverage::whole>(at.net, serial++);
    seconds = at.net.largest(row.seconds);
    at.how.distances.read();
  }
  return median(times) * 1e9;
}

inline constexpr pattern ring_patterns[] = {
    {"exchange_after_3ms", suffix::bytes, time_after_computing},
    {"probe", suffix::bytes, time_row<ring_row<by_probing>>},
    {"sendrecv", suffix::bytes, time_row<ring_row<by_sendrecv>>},
    {"ssend", suffix::bytes, time_row<ring_row<by_ssend>>},
    {"persistent", suffix::bytes, time_row<ring_row<by_persistent_requests>>},
    {"overlap_send", suffix::bytes, time_row<ring_row<while_computing>>},
};

} // namespace bench::patterns
