// Graph topologies, general and distributed. Ranks are never reordered.

#include "apps/mpi/base/info.hpp"
#include "apps/mpi/communicators/communicator.hpp"
#include "apps/mpi/communicators/together.hpp"

#include <algorithm>
#include <numeric>

namespace tutti::detail::mpi {

namespace {

std::span<const int> list_of(const int* first, int count) {
  if (count < 0)
    fail(MPI_ERR_ARG, "a number of nodes or edges is {}", count);
  return array_of(first, count);
}

std::vector<int> checked_nodes(const int* first, int count, int nodes) {
  const auto all = list_of(first, count);
  for (const int each : all)
    if (each < 0 || each >= nodes)
      fail(MPI_ERR_RANK, "an edge names rank {}, but the ranks are 0 to {}", each, nodes - 1);
  return {all.begin(), all.end()};
}

/// Each edge weighs 1 in a graph without weights.
std::vector<int> checked_weights(const int* first, int count) {
  if (first == MPI_UNWEIGHTED)
    return std::vector(count, 1);
  if (first == MPI_WEIGHTS_EMPTY && count != 0)
    fail(MPI_ERR_ARG, "{} edges have no weights", count);
  const auto all = list_of(first, count);
  if (std::ranges::any_of(all, [](int weight) { return weight < 0; }))
    fail(MPI_ERR_ARG, "a weight is negative");
  return {all.begin(), all.end()};
}

general_graph checked_graph(const comm_object& comm, int nodes, const int* index,
                            const int* edges) {
  const auto ends = list_of(index, nodes);
  if (nodes > comm.peers)
    fail(MPI_ERR_ARG, "the graph has {} nodes for {} ranks", nodes, comm.peers);
  if (nodes == 0)
    return {};
  if (ends.front() < 0 || !std::ranges::is_sorted(ends))
    fail(MPI_ERR_ARG, "the index of the edges does not rise");
  return {{ends.begin(), ends.end()}, checked_nodes(edges, ends.back(), nodes)};
}

std::span<const int> neighbours_in(MPI_Comm comm, int rank) {
  const auto& graph = topology_of<general_graph>(comm);
  if (static_cast<std::size_t>(rank) >= graph.index.size())
    fail(MPI_ERR_RANK, "the graph has no rank {}", rank);
  return graph.neighbours_of(rank);
}

/// Stores as many as fit.
void store_first(std::span<const int> values, int capacity, int* into) {
  if (capacity < 0)
    fail(MPI_ERR_ARG, "an array's length is {}", capacity);
  const auto count = std::min<MPI_Count>(capacity, std::ssize(values));
  std::ranges::copy(values.first(count), array_of(into, count).begin());
}

struct edge {
  int source;
  int destination;
  int weight;
};

/// Brings each edge that a rank has named to both its ends. Both get the edges between them in one
/// order, in which the neighbourhood collectives match their messages.
distributed_graph distribute(const comm_object& comm, const std::vector<edge>& named) {
  const auto for_each_end = [&](auto visit) {
    for (const edge& each : named) {
      visit(each.source, each);
      if (each.destination != each.source)
        visit(each.destination, each);
    }
  };
  std::vector<std::size_t> counts(comm.peers);
  for_each_end([&](int rank, const edge&) { ++counts[rank]; });
  std::vector<std::size_t> next(comm.peers);
  std::exclusive_scan(counts.begin(), counts.end(), next.begin(), std::size_t{0});
  std::vector<edge> sent(next.back() + counts.back());
  for_each_end([&](int rank, const edge& each) { sent[next[rank]++] = each; });

  const auto coming =
      must(comm.ranks.alltoall(counts, std::vector<std::size_t>(comm.peers)).wait());
  std::vector<edge> ours(std::reduce(coming.begin(), coming.end()));
  must(comm.ranks.alltoall(in_parts(sent, counts), in_parts(ours, coming)).wait());
  distributed_graph graph;
  for (const auto [source, destination, weight] : ours) {
    if (destination == comm.rank()) {
      graph.incoming.ranks.push_back(source);
      graph.incoming.weights.push_back(weight);
    }
    if (source == comm.rank()) {
      graph.outgoing.ranks.push_back(destination);
      graph.outgoing.weights.push_back(weight);
    }
  }
  return graph;
}

void store_edges(const distributed_graph::edge_list& edges, bool weighted, int capacity, int* ranks,
                 int* weights) {
  store_first(edges.ranks, capacity, ranks);
  if (weighted && weights != MPI_UNWEIGHTED && weights != MPI_WEIGHTS_EMPTY)
    store_first(edges.weights, capacity, weights);
}

namespace calls {

void graph_create(MPI_Comm comm, int nodes, const int* index, const int* edges, int,
                  MPI_Comm* into) {
  const comm_object& parent = intra_of(comm);
  auto graph = checked_graph(parent, nodes, index, edges);
  return_with_topology(into, split(parent, parent.rank() < nodes ? 0 : MPI_UNDEFINED, 0),
                       std::move(graph));
}

void graph_map(MPI_Comm handle, int nodes, const int* index, const int* edges, int* rank) {
  const comm_object& comm = intra_of(handle);
  checked_graph(comm, nodes, index, edges);
  pointee(rank) = comm.rank() < nodes ? comm.rank() : MPI_UNDEFINED;
}

void graphdims_get(MPI_Comm comm, int* nodes, int* edges) {
  store_count(nodes, std::ssize(topology_of<general_graph>(comm).index));
  store_count(edges, std::ssize(topology_of<general_graph>(comm).edges));
}

void graph_get(MPI_Comm comm, int most_nodes, int most_edges, int* index, int* edges) {
  store_first(topology_of<general_graph>(comm).index, most_nodes, index);
  store_first(topology_of<general_graph>(comm).edges, most_edges, edges);
}

void graph_neighbors_count(MPI_Comm comm, int rank, int* count) {
  store_count(count, std::ssize(neighbours_in(comm, rank)));
}

void graph_neighbors(MPI_Comm comm, int rank, int capacity, int* into) {
  store_first(neighbours_in(comm, rank), capacity, into);
}

void dist_graph_create_adjacent(MPI_Comm comm, int in_degree, const int* sources,
                                const int* source_weights, int out_degree, const int* destinations,
                                const int* destination_weights, MPI_Info info, int,
                                MPI_Comm* into) {
  const comm_object& parent = intra_of(comm);
  distributed_graph graph;
  on_all_or_none(parent.ranks, [&] {
    check_info(info);
    graph = {{checked_nodes(sources, in_degree, parent.peers),
              checked_weights(source_weights, in_degree)},
             {checked_nodes(destinations, out_degree, parent.peers),
              checked_weights(destination_weights, out_degree)},
             source_weights != MPI_UNWEIGHTED || destination_weights != MPI_UNWEIGHTED};
  });
  return_with_topology(into, split(parent, 0, 0), std::move(graph));
}

void dist_graph_create(MPI_Comm comm, int count, const int* sources, const int* degrees,
                       const int* destinations, const int* weights, MPI_Info info, int,
                       MPI_Comm* into) {
  const comm_object& parent = intra_of(comm);
  std::vector<edge> named;
  on_all_or_none(parent.ranks, [&] {
    check_info(info);
    const auto from = checked_nodes(sources, count, parent.peers);
    for (std::size_t i = 0; const int degree : list_of(degrees, count))
      named.resize(named.size() + list_of(destinations, degree).size(), {from[i++]});
    const auto total = static_cast<int>(named.size());
    const auto to = checked_nodes(destinations, total, parent.peers);
    const auto weighing = checked_weights(weights, total);
    for (std::size_t i = 0; i < named.size(); ++i)
      named[i] = {named[i].source, to[i], weighing[i]};
  });
  auto graph = distribute(parent, named);
  graph.weighted = weights != MPI_UNWEIGHTED;
  return_with_topology(into, split(parent, 0, 0), std::move(graph));
}

void dist_graph_neighbors_count(MPI_Comm comm, int* in_degree, int* out_degree, int* weighted) {
  const auto& graph = topology_of<distributed_graph>(comm);
  store_count(in_degree, std::ssize(graph.incoming.ranks));
  store_count(out_degree, std::ssize(graph.outgoing.ranks));
  pointee(weighted) = graph.weighted;
}

void dist_graph_neighbors(MPI_Comm comm, int most_in, int* sources, int* source_weights,
                          int most_out, int* destinations, int* destination_weights) {
  const auto& graph = topology_of<distributed_graph>(comm);
  store_edges(graph.incoming, graph.weighted, most_in, sources, source_weights);
  store_edges(graph.outgoing, graph.weighted, most_out, destinations, destination_weights);
}

} // namespace calls

} // namespace

} // namespace tutti::detail::mpi

#include "graphs.entries"
