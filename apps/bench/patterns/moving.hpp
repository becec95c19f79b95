#pragma once

// The collectives that move data and combine none, each called back to back with a fixed root.

#include "pattern.hpp"

namespace bench::patterns {

/// A buffer that is cut into a part for each rank, in the terms of a collective's v form.
struct parts {
  /// Appends a part, and returns its offset.
  int add(std::size_t length) {
    offsets.push_back(total);
    counts.push_back(static_cast<int>(length));
    total += counts.back();
    return offsets.back();
  }

  std::vector<int> counts, offsets;
  int total = 0;
};

/// A half, one or one and a half times `size`, depending on `index`.
inline std::size_t uneven(std::size_t size, int index) {
  return (size * (1 + index % 3) + 1) / 2;
}

/// Who has a message for whom.
enum class flow { bcast, scatter, gather, allgather, alltoall };

enum class sizes { equal, differ };

/// The arguments of a collective that moves bytes.
struct moved {
  std::byte *out, *in;
  int sent;         ///< The size of this rank's first message.
  int received;     ///< The size of the first message for this rank.
  parts outs, ins;  ///< Of the messages that this rank sends and receives.
  std::byte* whole; ///< For a broadcast: `out` on the root, and `in` elsewhere.
};

class moving_row {
public:
  static constexpr int operations = 1;

  moving_row(const trial& at, flow kind, sizes shape, void (*call)(const moved&))
      : memory_(2, (at.size * 3 + 1) / 2 * (kind == flow::bcast ? 1 : at.net.size())), call_(call) {
    const int me = at.net.rank();
    const int ranks = at.net.size();
    const bool same_for_all = kind == flow::bcast || kind == flow::allgather;
    const auto add = [&](std::vector<message>& list, parts& cut, int buffer, int from, int to) {
      to = same_for_all ? 0 : to;
      const auto bytes = shape == sizes::equal ? at.size : uneven(at.size, from + 2 * to);
      list.push_back({memory_[buffer].subspan(cut.add(bytes), bytes), from * ranks + to});
    };
    for (int peer = 0; peer < ranks; ++peer) {
      if (sends(kind, me, peer) && (!same_for_all || sent_.empty()))
        add(sent_, arguments_.outs, 0, me, peer);
      if (sends(kind, peer, me))
        add(received_, arguments_.ins, 1, peer, me);
    }
    arguments_.out = memory_[0].data();
    arguments_.in = memory_[1].data();
    arguments_.whole = me == root ? arguments_.out : arguments_.in;
    arguments_.sent = sent_.empty() ? static_cast<int>(at.size) : count(sent_[0].data);
    arguments_.received = received_.empty() ? static_cast<int>(at.size) : count(received_[0].data);
  }

  template <coverage Cover>
  void step(const mpi_backend& net, std::uint64_t serial) {
    const auto first = serial * net.size() * net.size();
    for (const auto& [data, pair] : sent_)
      write_message<Cover>(data, first + pair);
    call_(arguments_);
    for (const auto& [data, pair] : received_)
      check_message<Cover>(data, first + pair);
  }

private:
  struct message {
    std::span<std::byte> data;
    int pair; ///< A number for its sender and receiver.
  };

  static bool sends(flow kind, int from, int to) {
    return kind == flow::bcast     ? from == root && to != root
           : kind == flow::scatter ? from == root
           : kind == flow::gather  ? to == root
                                   : true;
  }

  buffers<> memory_;
  std::vector<message> sent_, received_;
  moved arguments_{};
  void (*call_)(const moved&);
};

inline void bcast(const moved& m) {
  MPI_Bcast(m.whole, m.sent, MPI_BYTE, root, MPI_COMM_WORLD);
}
inline void scatter(const moved& m) {
  MPI_Scatter(m.out, m.sent, MPI_BYTE, m.in, m.received, MPI_BYTE, root, MPI_COMM_WORLD);
}
inline void gather(const moved& m) {
  MPI_Gather(m.out, m.sent, MPI_BYTE, m.in, m.received, MPI_BYTE, root, MPI_COMM_WORLD);
}
inline void allgather(const moved& m) {
  MPI_Allgather(m.out, m.sent, MPI_BYTE, m.in, m.received, MPI_BYTE, MPI_COMM_WORLD);
}
inline void alltoall(const moved& m) {
  MPI_Alltoall(m.out, m.sent, MPI_BYTE, m.in, m.received, MPI_BYTE, MPI_COMM_WORLD);
}
inline void scatterv(const moved& m) {
  MPI_Scatterv(m.out, m.outs.counts.data(), m.outs.offsets.data(), MPI_BYTE, m.in, m.received,
               MPI_BYTE, root, MPI_COMM_WORLD);
}
inline void gatherv(const moved& m) {
  MPI_Gatherv(m.out, m.sent, MPI_BYTE, m.in, m.ins.counts.data(), m.ins.offsets.data(), MPI_BYTE,
              root, MPI_COMM_WORLD);
}
inline void allgatherv(const moved& m) {
  MPI_Allgatherv(m.out, m.sent, MPI_BYTE, m.in, m.ins.counts.data(), m.ins.offsets.data(), MPI_BYTE,
                 MPI_COMM_WORLD);
}
inline void alltoallv(const moved& m) {
  MPI_Alltoallv(m.out, m.outs.counts.data(), m.outs.offsets.data(), MPI_BYTE, m.in,
                m.ins.counts.data(), m.ins.offsets.data(), MPI_BYTE, MPI_COMM_WORLD);
}
inline void overlap_bcast(const moved& m) {
  MPI_Request request[1];
  MPI_Ibcast(m.whole, m.sent, MPI_BYTE, root, MPI_COMM_WORLD, request);
  compute_and_wait(m.sent, request);
}
inline void overlap_alltoall(const moved& m) {
  MPI_Request request[1];
  MPI_Ialltoall(m.out, m.sent, MPI_BYTE, m.in, m.received, MPI_BYTE, MPI_COMM_WORLD, request);
  compute_and_wait(m.outs.total, request);
}

struct overlap_barrier_row {
  static constexpr int operations = 1;

  template <coverage>
  void step(const mpi_backend&, std::uint64_t) {
    MPI_Request request[1];
    MPI_Ibarrier(MPI_COMM_WORLD, request);
    compute_and_wait(0, request);
  }
};

template <flow Kind, auto Call, sizes Shape = sizes::equal>
constexpr pattern moving(std::string_view name) {
  return {name, suffix::bytes, time_row<moving_row, Kind, Shape, Call>};
}

inline constexpr pattern moving_patterns[] = {
    {"barrier", suffix::none, time_plain<barrier_row>},
    moving<flow::bcast, bcast>("bcast"),
    moving<flow::scatter, scatter>("scatter"),
    moving<flow::gather, gather>("gather"),
    moving<flow::allgather, allgather>("allgather"),
    moving<flow::alltoall, alltoall>("alltoall"),
    moving<flow::scatter, scatterv, sizes::differ>("scatterv"),
    moving<flow::gather, gatherv, sizes::differ>("gatherv"),
    moving<flow::allgather, allgatherv, sizes::differ>("allgatherv"),
    moving<flow::alltoall, alltoallv, sizes::differ>("alltoallv"),
    {"overlap_barrier", suffix::none, time_plain<overlap_barrier_row>},
    moving<flow::bcast, overlap_bcast>("overlap_bcast"),
    moving<flow::alltoall, overlap_alltoall>("overlap_alltoall"),
};

} // namespace bench::patterns
