// Collectives among the neighbours in a topology, as one message along each edge.

#include "apps/mpi/collectives/parts.hpp"
#include "apps/mpi/requests/request.hpp"

namespace tutti::detail::mpi {

namespace {

/// The ranks that this one sends to, or those that it receives from. It cuts a call's buffer into a
/// part for each.
struct neighbour_list {
  int size() const { return static_cast<int>(ranks.size()); }

  /// Each part as a buffer. Nothing is read or written for `MPI_PROC_NULL`, so any buffer will do.
  std::vector<buffer> separate(const part_list& all) const {
    std::vector<buffer> each;
    for (const auto& [type, count, offset] : all.parts) {
      const bool is_null = ranks[each.size()] == MPI_PROC_NULL;
      each.push_back(is_null ? buffer{} : buffer_of(displaced(all.base, offset), count, *type));
    }
    return each;
  }

  std::vector<buffer> same(const void* at, MPI_Count count, MPI_Datatype type) const {
    return separate({at, std::vector(ranks.size(), part{&committed_type(type, count), count, 0})});
  }

  std::vector<buffer> equal(const void* at, MPI_Count count, MPI_Datatype type) const {
    part_list all{at};
    MPI_Count offset = 0;
    for (int i = 0; i < size(); ++i) {
      all.parts.push_back({&committed_type(type, count), count, offset});
      offset = plus(offset, times(count, all.parts.back().type->extent()));
    }
    return separate(all);
  }

  std::vector<buffer> with_displacements(const void* at, auto counts, auto displacements,
                                         MPI_Datatype type) const {
    return separate(part_list::with_displacements(at, size(), counts, displacements, type));
  }

  std::vector<buffer> with_types(const void* at, auto counts, auto displacements,
                                 auto types) const {
    return separate(part_list::with_types(at, size(), counts, displacements, types));
  }

  std::vector<int> ranks;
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
      for (std::size_t axis = 0; axis < grid->sizes.size(); ++axis)
        for (const int step : {-1, 1})
          in.ranks.push_back(grid->neighbour(comm.rank(), axis, step));
      directions = std::max(in.size(), 1);
    } else if (const auto* whole = std::get_if<general_graph>(&comm.topology)) {
      const auto ours = whole->neighbours_of(comm.rank());
      in.ranks.assign(ours.begin(), ours.end());
    } else {
      fail(MPI_ERR_TOPOLOGY, "the communicator has no topology");
    }
    out = in;
  }

  exchange_operation post(const std::vector<buffer>& sent, const std::vector<buffer>& received,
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
  void swap(Mode how, const std::vector<buffer>& sent, const std::vector<buffer>& received) const {
    // Ranks may start persistent collectives in different orders, so each has tags of its own.
    const std::uint32_t number = std::is_same_v<Mode, persistent> ? ++comm.persistent_count : 0;
    run(how, comm, [*this, sent, received, first_tag = number * directions] {
      return post(sent, received, first_tag);
    });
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
