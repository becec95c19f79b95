// Collectives among the neighbours on a grid: a message each way along each edge. Along each axis,
// the neighbour below comes before the one above.

#include "apps/mpi/core/request.hpp"
#include "apps/mpi/traffic/parts.hpp"

namespace tutti::detail::mpi {

namespace {

struct neighbourhood {
  explicit neighbourhood(MPI_Comm handle) : comm(comm_of(handle)) {
    if (!comm.grid)
      fail(MPI_ERR_TOPOLOGY, "the communicator has no topology");
    for (std::size_t axis = 0; axis < comm.grid->sizes.size(); ++axis)
      for (const int step : {-1, 1})
        ranks.push_back(comm.grid->neighbour(comm.rank(), axis, step));
  }

  int size() const { return static_cast<int>(ranks.size()); }

  /// Nothing is read or written for `MPI_PROC_NULL`, so any buffer will do.
  std::vector<buffer> separate(part_list all) const {
    for (std::size_t i = 0; i < ranks.size(); ++i)
      if (ranks[i] == MPI_PROC_NULL)
        all.parts[i].count = 0;
    return all.separate();
  }

  std::vector<buffer> same(const void* at, MPI_Count count, MPI_Datatype type) const {
    return separate({at, std::vector(ranks.size(), part{&committed_type(type, count), count, 0})});
  }

  std::vector<buffer> equal(const void* at, MPI_Count count, MPI_Datatype type) const {
    return separate(part_list::consecutive(at, std::vector(ranks.size(), count), type));
  }

  std::vector<buffer> placed(const void* at, auto counts, auto places, MPI_Datatype type) const {
    return separate(part_list::placed(at, size(), counts, places, type));
  }

  std::vector<buffer> typed(const void* at, auto counts, auto places, auto types) const {
    return separate(part_list::typed(at, size(), counts, places, types));
  }

  /// A message's tag is its direction, since both neighbours along an axis may be one rank.
  exchange post(const std::vector<buffer>& sent, const std::vector<buffer>& received,
                std::uint32_t first_tag) const {
    const communicator& lane = *comm.neighbourhood;
    exchange all;
    for (std::uint32_t i = 0; i < ranks.size(); ++i) {
      if (ranks[i] == MPI_PROC_NULL)
        continue;
      const auto receive = [&](const auto& into) {
        return lane.receive(ranks[i], tag{first_tag + (i ^ 1)}, into);
      };
      const auto send = [&](const auto& data) {
        return lane.send(ranks[i], tag{first_tag + i}, data);
      };
      all.receives.push_back({{received[i].visit(receive)}, received[i].size(), ranks[i]});
      all.sends.push_back({{{sent[i].visit(send)}}, ranks[i]});
    }
    return all;
  }

  template <class Mode>
  void swap(Mode how, const std::vector<buffer>& sent, const std::vector<buffer>& received) const {
    // Ranks may start persistent ones in different orders, so each has tags of its own.
    const std::uint32_t number = std::is_same_v<Mode, persistent> ? ++comm.persistent_count : 0;
    run(how, comm, [*this, sent, received, first_tag = number * size()] {
      return post(sent, received, first_tag);
    });
  }

  comm_object& comm;
  std::vector<int> ranks;
};

namespace calls {

void neighbor_allgather(auto how, const void* from, MPI_Count sent, MPI_Datatype sent_type,
                        void* into, MPI_Count count, MPI_Datatype type, MPI_Comm comm) {
  const neighbourhood all{comm};
  all.swap(how, all.same(from, sent, sent_type), all.equal(into, count, type));
}

void neighbor_allgatherv(auto how, const void* from, MPI_Count sent, MPI_Datatype sent_type,
                         void* into, const auto* counts, const auto* places, MPI_Datatype type,
                         MPI_Comm comm) {
  const neighbourhood all{comm};
  all.swap(how, all.same(from, sent, sent_type), all.placed(into, counts, places, type));
}

void neighbor_alltoall(auto how, const void* from, MPI_Count sent, MPI_Datatype sent_type,
                       void* into, MPI_Count count, MPI_Datatype type, MPI_Comm comm) {
  const neighbourhood all{comm};
  all.swap(how, all.equal(from, sent, sent_type), all.equal(into, count, type));
}

void neighbor_alltoallv(auto how, const void* from, const auto* sent, const auto* sent_places,
                        MPI_Datatype sent_type, void* into, const auto* counts, const auto* places,
                        MPI_Datatype type, MPI_Comm comm) {
  const neighbourhood all{comm};
  all.swap(how, all.placed(from, sent, sent_places, sent_type),
           all.placed(into, counts, places, type));
}

void neighbor_alltoallw(auto how, const void* from, const auto* sent, const MPI_Aint* sent_places,
                        const MPI_Datatype* sent_types, void* into, const auto* counts,
                        const MPI_Aint* places, const MPI_Datatype* types, MPI_Comm comm) {
  const neighbourhood all{comm};
  all.swap(how, all.typed(from, sent, sent_places, sent_types),
           all.typed(into, counts, places, types));
}

} // namespace calls

} // namespace

} // namespace tutti::detail::mpi

#include "neighbours.entries"
