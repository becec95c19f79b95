// Collectives among the neighbours in a topology, as one message along each edge.

#include "apps/mpi/collectives/parts.hpp"
#include "apps/mpi/requests/request.hpp"

namespace tutti::detail::mpi {

namespace {

using buffer_list = boost::container::small_vector<buffer, usual_neighbours>;

/// The ranks that this one sends to, or those that it receives from. It cuts a call's buffer into a
/// part for each.
struct neighbour_list {
  int size() const { return static_cast<int>(ranks.size()); }

  /// Each `part_at(i)` as a buffer. Nothing is read or written for `MPI_PROC_NULL`, so any buffer
  /// will do.
  buffer_list separate(const void* at, auto part_at) const {
    buffer_list each;
    for (int i = 0; i < size(); ++i) {
      const auto [type, count, offset] = part_at(i);
      each.push_back(ranks[i] == MPI_PROC_NULL ? buffer{}
                                               : buffer_of(displaced(at, offset), count, *type));
    }
    return each;
  }

  buffer_list same(const void* at, MPI_Count count, MPI_Datatype type) const {
    return separate(at,
                    [only = part{&committed_type(type, count), count, 0}](int) { return only; });
  }

  buffer_list equal(const void* at, MPI_Count count, MPI_Datatype type) const {
    return separate(at, [&](int i) { return part::from_element(type, count, times(i, count)); });
  }

  buffer_list with_displacements(const void* at, auto counts, auto displacements,
                                 MPI_Datatype type) const {
    return separate(at, part_by_displacement(size(), counts, displacements, type));
  }

  buffer_list with_types(const void* at, auto counts, auto displacements, auto types) const {
    return separate(at, part_by_type(size(), counts, displacements, types));
  }

  /// They lie in the communicator's topology.
  std::span<const int> ranks;
};

/// This rank's neighbours, with which it exchanges parts.
struct neighbourhood {
  explicit neighbourhood(MPI_Comm handle) : comm(comm_of(handle)) {
    if (const auto* graph = std::get_if<distributed_graph>(&comm.topology)) {
      in.ranks = graph->incoming.ranks;
      out.ranks = graph->outgoing.ranks;
      return;
    }
    if (const auto* grid = std::get_if<cartesian_grid>(&comm.topology)) {
      in.ranks = grid->own_neighbours;
      directions = std::max(in.size(), 1);
    } else if (const auto* whole = std::get_if<general_graph>(&comm.topology)) {
      in.ranks = whole->neighbours_of(comm.rank());
    } else {
      fail(MPI_ERR_TOPOLOGY, "the communicator has no topology");
    }
    out = in;
  }

  exchange_operation post(const buffer_list& sent, const buffer_list& received,
                          std::uint32_t first_tag) const {
    const communicator& duplicate = *comm.neighbourhood;
    exchange_operation all;
    for (std::uint32_t i = 0; i < in.ranks.size(); ++i) {
      const auto receive = [&](const auto& into) {
        return duplicate.receive(in.ranks[i], tag{first_tag + (i ^ 1) % directions}, into);
      };
      if (in.ranks[i] != MPI_PROC_NULL)
        all.receives.push_back({{received[i].visit(receive)}, received[i].size(), in.ranks[i]});
    }
    for (std::uint32_t i = 0; i < out.ranks.size(); ++i) {
      const auto send = [&](const auto& data) {
        return duplicate.send(out.ranks[i], tag{first_tag + i % directions}, data);
      };
      if (out.ranks[i] != MPI_PROC_NULL)
        all.sends.push_back({{{sent[i].visit(send)}}, out.ranks[i]});
    }
    return all;
  }

  template <class Mode>
  void swap(Mode how, const buffer_list& sent, const buffer_list& received) const {
    if constexpr (std::is_same_v<Mode, persistent>) {
      // Ranks may start persistent collectives in different orders, so each has tags of its own.
      run(how, comm, [*this, sent, received, first_tag = ++comm.persistent_count * directions] {
        return post(sent, received, first_tag);
      });
    } else {
      run(how, comm, [&] { return post(sent, received, 0); });
    }
  }

  comm_object& comm;
  neighbour_list in;
  neighbour_list out;
  /// In a grid each direction has a tag, since both neighbours along an axis may be one rank. In a
  /// graph, several edges between two ranks match in their order.
  std::uint32_t directions = 1;
};

namespace calls {

void neighbor_allgather(auto how, const void* from, MPI_Count sent, MPI_Datatype sent_type,
                        void* into, MPI_Count count, MPI_Datatype type, MPI_Comm comm) {
  const neighbourhood all{comm};
  all.swap(how, all.out.same(from, sent, sent_type), all.in.equal(into, count, type));
}

void neighbor_allgatherv(auto how, const void* from, MPI_Count sent, MPI_Datatype sent_type,
                         void* into, const auto* counts, const auto* displacements,
                         MPI_Datatype type, MPI_Comm comm) {
  const neighbourhood all{comm};
  all.swap(how, all.out.same(from, sent, sent_type),
           all.in.with_displacements(into, counts, displacements, type));
}

void neighbor_alltoall(auto how, const void* from, MPI_Count sent, MPI_Datatype sent_type,
                       void* into, MPI_Count count, MPI_Datatype type, MPI_Comm comm) {
  const neighbourhood all{comm};
  all.swap(how, all.out.equal(from, sent, sent_type), all.in.equal(into, count, type));
}

void neighbor_alltoallv(auto how, const void* from, const auto* sent,
                        const auto* sent_displacements, MPI_Datatype sent_type, void* into,
                        const auto* counts, const auto* displacements, MPI_Datatype type,
                        MPI_Comm comm) {
  const neighbourhood all{comm};
  all.swap(how, all.out.with_displacements(from, sent, sent_displacements, sent_type),
           all.in.with_displacements(into, counts, displacements, type));
}

void neighbor_alltoallw(auto how, const void* from, const auto* sent,
                        const MPI_Aint* sent_displacements, const MPI_Datatype* sent_types,
                        void* into, const auto* counts, const MPI_Aint* displacements,
                        const MPI_Datatype* types, MPI_Comm comm) {
  const neighbourhood all{comm};
  all.swap(how, all.out.with_types(from, sent, sent_displacements, sent_types),
           all.in.with_types(into, counts, displacements, types));
}

} // namespace calls

} // namespace

} // namespace tutti::detail::mpi

#include "neighbours.entries"
