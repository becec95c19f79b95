#include "ranks.hpp"

using namespace tutti::test;

namespace {

TEST(graphs, a_general_one_is_kept_and_copied) {
  on_ranks({4}, [](int rank) {
    const ints index{2, 3, 4};
    const ints edges{1, 2, 0, 0};
    MPI_Comm star;
    MPI_Graph_create(world, 3, index.data(), edges.data(), 1, &star);
    ASSERT_EQ(star == MPI_COMM_NULL, rank == 3);
    if (rank == 3)
      return;
    MPI_Comm copy;
    MPI_Comm_dup(star, &copy);
    int kind = 0;
    MPI_Topo_test(copy, &kind);
    EXPECT_EQ(kind, MPI_GRAPH);
    ints got(2, -1);
    MPI_Graph_neighbors(copy, 2, 2, got.data());
    EXPECT_THAT(got, ElementsAre(0, -1));
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, got.data(), 1, MPI_INT, copy);
    EXPECT_EQ(got, rank == 0 ? (ints{1, 2}) : (ints{0, -1}));
    MPI_Comm_free(&copy);
    MPI_Comm_free(&star);
  });
}

TEST(graphs, a_distributed_one_brings_edges_to_both_ends_in_one_order) {
  on_ranks({3, shm_and_tcp}, [](int rank) {
    // Each rank names an edge from rank 0 to rank 1, and one from its successor to itself.
    const ints sources{0, (rank + 1) % 3};
    const ints destinations{1, rank};
    const ints weights{10 + rank, 20 + rank};
    MPI_Comm graph;
    MPI_Dist_graph_create(world, 2, sources.data(), ints{1, 1}.data(), destinations.data(),
                          weights.data(), MPI_INFO_NULL, 0, &graph);
    int in = 0;
    int out = 0;
    int weighted = 0;
    MPI_Dist_graph_neighbors_count(graph, &in, &out, &weighted);
    EXPECT_EQ((ints{in, out, weighted}), (ints{rank == 1 ? 4 : 1, rank == 0 ? 4 : 1, 1}));
    ints from(in);
    ints to(out);
    ints in_weights(in);
    ints out_weights(out);
    MPI_Dist_graph_neighbors(graph, in, from.data(), in_weights.data(), out, to.data(),
                             out_weights.data());
    ints got(in);
    MPI_Request exchange;
    MPI_Neighbor_alltoall_init(out_weights.data(), 1, MPI_INT, got.data(), 1, MPI_INT, graph,
                               MPI_INFO_NULL, &exchange);
    MPI_Start(&exchange);
    MPI_Wait(&exchange, MPI_STATUS_IGNORE);
    EXPECT_EQ(got, in_weights);
    EXPECT_THAT(got, testing::Contains(20 + rank));
    MPI_Request_free(&exchange);
    MPI_Comm_free(&graph);
  });
}

TEST(graphs, one_ranks_bad_edge_fails_all_ranks) {
  on_ranks({2}, [](int rank) {
    return_errors();
    const int next = rank + 1;
    MPI_Comm graph;
    EXPECT_EQ(MPI_Dist_graph_create_adjacent(world, 0, nullptr, MPI_UNWEIGHTED, 1, &next,
                                             MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph),
              MPI_ERR_RANK);
    EXPECT_THAT(text_of(MPI_ERR_RANK), HasSubstr("an edge names rank 2"));
  });
}

TEST(graphs, an_exchange_with_only_the_own_rank_has_ended_at_the_first_test) {
  on_ranks({1}, [](int rank) {
    MPI_Comm loop;
    MPI_Dist_graph_create_adjacent(world, 1, &rank, MPI_UNWEIGHTED, 1, &rank, MPI_UNWEIGHTED,
                                   MPI_INFO_NULL, 0, &loop);
    constexpr int count = 1'000'000;
    const ints sent(count, 7);
    ints got(count);
    MPI_Request exchange;
    MPI_Ineighbor_alltoall(sent.data(), count, MPI_INT, got.data(), count, MPI_INT, loop,
                           &exchange);
    int done = 0;
    MPI_Test(&exchange, &done, MPI_STATUS_IGNORE);
    ASSERT_TRUE(done && got == sent);
    MPI_Comm_free(&loop);
  });
}

} // namespace
