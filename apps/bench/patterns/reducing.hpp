#pragma once

// The collectives that combine data, each called back to back with a fixed root. They sum doubles
// that are small integers, so every order of adding them gives the same result.

#include "moving.hpp"

namespace bench::patterns {

/// Which sum a rank gets.
enum class result { on_root, on_all, prefix, prefix_without_own, equal_part, uneven_part };

/// The arguments of a reduction.
struct summed {
  double *out, *in;
  int length; ///< Of the result.
  parts cut;  ///< Of `out`: a part for each rank if the sum is scattered, and otherwise one.
  MPI_Comm comm;
};

class reducing_row {
public:
  static constexpr int operations = 1;

  reducing_row(const trial& at, result kind, void (*call)(const summed&),
               MPI_Comm comm = MPI_COMM_WORLD)
      : arguments_{.cut = cut_for(at, kind), .comm = comm},
        memory_(2, arguments_.cut.total * sizeof(double)), call_(call) {
    const int me = at.net.rank();
    own_part_ = arguments_.cut.counts.size() > 1 ? me : 0;
    terms_ = kind == result::prefix                  ? me + 1
             : kind == result::prefix_without_own    ? me
             : kind == result::on_root && me != root ? 0
                                                     : at.net.size();
    arguments_.out = memory_[0].data();
    arguments_.in = memory_[1].data();
    arguments_.length = arguments_.cut.counts[own_part_];
  }

  template <coverage Cover>
  void step(const mpi_backend& net, std::uint64_t serial) {
    for (int part = 0; part < count(arguments_.cut.counts); ++part)
      for_each_element<Cover>(part, serial, [&](int start, int i, int base) {
        arguments_.out[start + i] = base + net.rank();
      });
    call_(arguments_);
    if (terms_ == 0)
      return;
    const int sum_of_ranks = terms_ * (terms_ - 1) / 2;
    for_each_element<Cover>(own_part_, serial, [&](int, int i, int base) {
      if (arguments_.in[i] != base * terms_ + sum_of_ranks) [[unlikely]]
        fail("element " + std::to_string(i) + " of a reduction is not the sum");
    });
  }

private:
  static parts cut_for(const trial& at, result kind) {
    const auto length = at.size / sizeof(double);
    const bool scattered = kind == result::equal_part || kind == result::uneven_part;
    parts cut;
    for (int rank = 0; rank < (scattered ? at.net.size() : 1); ++rank)
      cut.add(kind == result::uneven_part ? uneven(length, rank) : length);
    return cut;
  }

  /// Calls `visit(start of the part, index in it, rank 0's value)` for the covered elements.
  template <coverage Cover>
  void for_each_element(int part, std::uint64_t serial, auto visit) const {
    const int start = arguments_.cut.offsets[part];
    const int length = arguments_.cut.counts[part];
    const int stride = Cover == coverage::whole || length < 2 ? 1 : length - 1;
    for (int i = 0; i < length; i += stride)
      visit(start, i, static_cast<int>((serial + start + i) % 1021));
  }

  summed arguments_;
  buffers<double> memory_;
  void (*call_)(const summed&);
  int own_part_ = 0;
  int terms_ = 0; ///< This rank's result is the sum over ranks 0 to `terms_ - 1`.
};

inline void reduce(const summed& s) {
  MPI_Reduce(s.out, s.in, s.length, MPI_DOUBLE, MPI_SUM, root, s.comm);
}
inline void allreduce(const summed& s) {
  MPI_Allreduce(s.out, s.in, s.length, MPI_DOUBLE, MPI_SUM, s.comm);
}
inline void scan(const summed& s) {
  MPI_Scan(s.out, s.in, s.length, MPI_DOUBLE, MPI_SUM, s.comm);
}
inline void exscan(const summed& s) {
  MPI_Exscan(s.out, s.in, s.length, MPI_DOUBLE, MPI_SUM, s.comm);
}
inline void reduce_scatter_block(const summed& s) {
  MPI_Reduce_scatter_block(s.out, s.in, s.length, MPI_DOUBLE, MPI_SUM, s.comm);
}
inline void reduce_scatter(const summed& s) {
  MPI_Reduce_scatter(s.out, s.in, s.cut.counts.data(), MPI_DOUBLE, MPI_SUM, s.comm);
}
inline void overlap_allreduce(const summed& s) {
  MPI_Request request[1];
  MPI_Iallreduce(s.out, s.in, s.length, MPI_DOUBLE, MPI_SUM, s.comm, request);
  compute_and_wait(s.length * sizeof(double), request);
}

/// Splits the even ranks from the odd, sums a word on each side, and frees the communicators.
/// Fewer than four ranks stay together, so that none is alone in its sum.
struct split_row {
  static constexpr int operations = 1;

  template <coverage>
  void step(const mpi_backend& net, std::uint64_t serial) {
    const int sides = net.size() < 4 ? 1 : 2;
    const int side = net.rank() % sides;
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, side, net.rank(), &comm);
    const std::uint64_t own = stamp(net, serial, net.rank());
    std::uint64_t sum = 0;
    MPI_Allreduce(&own, &sum, 1, MPI_UINT64_T, MPI_SUM, comm);
    MPI_Comm_free(&comm);
    std::uint64_t wanted = 0;
    for (int rank = side; rank < net.size(); rank += sides)
      wanted += stamp(net, serial, rank);
    expect_equal(sum, wanted, "the sum on a split communicator");
  }
};

template <result Kind, auto Call>
constexpr pattern reducing(std::string_view name) {
  return {name, suffix::words, time_row<reducing_row, Kind, Call>};
}

inline constexpr pattern reducing_patterns[] = {
    reducing<result::on_root, reduce>("reduce"),
    reducing<result::on_all, allreduce>("allreduce"),
    reducing<result::prefix, scan>("scan"),
    reducing<result::prefix_without_own, exscan>("exscan"),
    reducing<result::equal_part, reduce_scatter_block>("reduce_scatter_block"),
    reducing<result::uneven_part, reduce_scatter>("reduce_scatter"),
    reducing<result::on_all, overlap_allreduce>("overlap_allreduce"),
    {"split_allreduce_free", suffix::none, time_plain<split_row>},
};

} // namespace bench::patterns
