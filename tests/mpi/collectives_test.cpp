#include "ranks.hpp"

using namespace tutti::test;

namespace {

/// Calls `check(call)` three times. `call` makes a collective in one of its three forms.
void in_every_form(auto blocking, auto immediate, auto persistent, auto check) {
  MPI_Request request;
  check(blocking);
  check([&](auto... arguments) {
    immediate(arguments..., &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  });
  check([&](auto... arguments) {
    persistent(arguments..., MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
  });
}

const ints one_two_zero{1, 2, 0};
const ints backwards{2, -1, 0};

TEST(collectives, move_even_parts) {
  on_ranks({3, shm_and_tcp}, [](int rank) {
    const derived spaced{MPI_Type_create_resized, MPI_INT, 0, 8};
    in_every_form(MPI_Bcast, MPI_Ibcast, MPI_Bcast_init, [&](auto call) {
      ints data = counting(3, 10 * rank);
      call(data.data(), 2, *spaced, 1, world);
      EXPECT_THAT(data, ElementsAre(10, 10 * rank + 1, 12));
    });
    in_every_form(MPI_Gather, MPI_Igather, MPI_Gather_init, [&](auto call) {
      ints all(5, 9);
      call(rank == 0 ? MPI_IN_PLACE : &rank, 1, MPI_INT, all.data(), 1, *spaced, 0, world);
      EXPECT_EQ(all, rank == 0 ? ints({9, 9, 1, 9, 2}) : ints(5, 9));
    });
    in_every_form(MPI_Scatter, MPI_Iscatter, MPI_Scatter_init, [&](auto call) {
      int own = 4;
      const ints all = counting(5);
      call(rank == 2 ? all.data() : nullptr, 1, *spaced, rank == 2 ? MPI_IN_PLACE : &own, 1,
           MPI_INT, 2, world);
      EXPECT_EQ(own, 2 * rank);
    });
    in_every_form(MPI_Allgather, MPI_Iallgather, MPI_Allgather_init, [&](auto call) {
      ints all(3);
      call(&rank, 1, MPI_INT, all.data(), 1, MPI_INT, world);
      EXPECT_EQ(all, counting(3));
    });
    in_every_form(MPI_Alltoall, MPI_Ialltoall, MPI_Alltoall_init, [&](auto call) {
      ints all = counting(3, 10 * rank);
      call(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all.data(), 1, MPI_INT, world);
      EXPECT_THAT(all, ElementsAre(rank, 10 + rank, 20 + rank));
    });
  });
}

TEST(collectives, move_uneven_parts) {
  on_ranks({3, shm_and_tcp}, [](int rank) {
    const ints own = counting(one_two_zero[rank], 10 * rank + 1);
    in_every_form(MPI_Gatherv, MPI_Igatherv, MPI_Gatherv_init, [&](auto call) {
      ints all(4);
      call(own.data(), one_two_zero[rank], MPI_INT, &all[1], rank == 2 ? &one_two_zero[0] : nullptr,
           &backwards[0], MPI_INT, 2, world);
      EXPECT_EQ(all, rank == 2 ? ints({11, 12, 0, 1}) : ints(4));
    });
    in_every_form(MPI_Allgatherv, MPI_Iallgatherv, MPI_Allgatherv_init, [&](auto call) {
      ints all(7);
      call(own.data(), one_two_zero[rank], MPI_INT, &all[2], &one_two_zero[0], &backwards[0],
           *derived{MPI_Type_create_resized, MPI_INT, 0, 8}, world);
      EXPECT_THAT(all, ElementsAre(11, 0, 12, 0, 0, 0, 1));
    });
    in_every_form(MPI_Scatterv, MPI_Iscatterv, MPI_Scatterv_init, [&](auto call) {
      const ints all{11, 12, 0, 1};
      ints got(own.size());
      call(&all[1], &one_two_zero[0], &backwards[0], MPI_INT, got.data(), one_two_zero[rank],
           MPI_INT, 0, world);
      EXPECT_EQ(got, own);
    });
    const ints ones(3, 1);
    const ints sent = counting(3, 10 * rank);
    in_every_form(MPI_Alltoallv, MPI_Ialltoallv, MPI_Alltoallv_init, [&](auto call) {
      ints got(3);
      call(sent.data(), &ones[0], counting(3).data(), MPI_INT, got.data(), &ones[0],
           &one_two_zero[0], MPI_INT, world);
      EXPECT_THAT(got, ElementsAre(20 + rank, rank, 10 + rank));
    });
    in_every_form(MPI_Alltoallw, MPI_Ialltoallw, MPI_Alltoallw_init, [&](auto call) {
      const std::vector types(3, MPI_INT);
      const ints displacements{8, 4, 0};
      ints got(3);
      call(sent.data(), &ones[0], &displacements[0], &types[0], got.data(), &ones[0],
           &displacements[0], &types[0], world);
      EXPECT_THAT(got, ElementsAre(22 - rank, 12 - rank, 2 - rank));
    });
  });
}

TEST(collectives, reduce) {
  on_ranks({3, shm_and_tcp}, [](int rank) {
    in_every_form(MPI_Reduce, MPI_Ireduce, MPI_Reduce_init, [&](auto call) {
      const long double own = rank + 2;
      long double all = 0;
      call(&own, rank == 1 ? &all : nullptr, 1, MPI_LONG_DOUBLE, MPI_PROD, 1, world);
      EXPECT_EQ(all, rank == 1 ? 24 : 0);
    });
    in_every_form(MPI_Allreduce, MPI_Iallreduce, MPI_Allreduce_init, [&](auto call) {
      std::array<std::pair<double, int>, 2> both{{{rank % 2, rank}, {-rank, rank}}};
      call(MPI_IN_PLACE, both.data(), 2, MPI_DOUBLE_INT, MPI_MINLOC, world);
      EXPECT_THAT(both, ElementsAre(std::pair{0.0, 0}, std::pair{-2.0, 2}));
    });
    const int bit = 1 << rank;
    in_every_form(MPI_Scan, MPI_Iscan, MPI_Scan_init, [&](auto call) {
      int bits = 0;
      call(&bit, &bits, 1, MPI_INT, MPI_BOR, world);
      EXPECT_EQ(bits, 2 * bit - 1);
    });
    in_every_form(MPI_Exscan, MPI_Iexscan, MPI_Exscan_init, [&](auto call) {
      int bits = 0;
      call(&bit, rank == 0 ? nullptr : &bits, 1, MPI_INT, MPI_SUM, world);
      EXPECT_EQ(bits, bit - 1);
    });
    in_every_form(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block,
                  MPI_Reduce_scatter_block_init, [&](auto call) {
                    ints all = counting(3, rank);
                    call(MPI_IN_PLACE, all.data(), 1, MPI_INT, MPI_SUM, world);
                    EXPECT_EQ(all[0], 3 + 3 * rank);
                  });
    in_every_form(MPI_Reduce_scatter, MPI_Ireduce_scatter, MPI_Reduce_scatter_init, [&](auto call) {
      ints got(one_two_zero[rank]);
      call(counting(3, rank).data(), got.data(), &one_two_zero[0], MPI_INT, MPI_MAX, world);
      EXPECT_EQ(got, counting(one_two_zero[rank], 2 + rank));
    });
  });
}

/// Writes one number's digits after the other's. Each element is the middle one of three ints.
void append_digits(void* in, void* inout, int* count, MPI_Datatype*) {
  for (int i = 1; i < 3 * *count; i += 3) {
    int& right = static_cast<int*>(inout)[i];
    right = std::stoi(std::to_string(static_cast<int*>(in)[i]) + std::to_string(right));
  }
}

TEST(collectives, a_users_operation_gets_its_own_layout_in_rank_order) {
  on_ranks({3, shm_and_tcp}, [](int rank) {
    const int size = 3;
    const int one = 1;
    const derived middle{MPI_Type_create_subarray, 1, &size, &one, &one, MPI_ORDER_C, MPI_INT};
    MPI_Op op;
    MPI_Op_create(append_digits, 0, &op);
    const ints own(6, rank + 1);
    ints all(6, 9);
    MPI_Request request;
    MPI_Reduce_local(own.data(), all.data(), 1, middle, op);
    EXPECT_EQ(all[1], 10 * rank + 19);
    MPI_Iallreduce_c(own.data(), all.data(), 2, middle, op, world, &request);
    MPI_Op_free(&op);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_THAT(all, ElementsAre(9, 123, 9, 9, 123, 9));
  });
}

TEST(collectives, persistent_ones_start_in_any_order) {
  on_ranks({2}, [](int rank) {
    int value = rank;
    std::array<MPI_Request, 2> requests;
    MPI_Bcast_init(&value, 1, MPI_INT, 1, world, MPI_INFO_NULL, &requests[rank]);
    MPI_Barrier_init(world, MPI_INFO_NULL, &requests[1 - rank]);
    MPI_Startall(2, requests.data());
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
    EXPECT_EQ(value, 1);
    for (auto& each : requests)
      MPI_Request_free(&each);
  });
}

TEST(collectives, go_between_two_groups) {
  on_ranks({5}, [](int rank) {
    MPI_Comm both = even_and_odd();
    const bool even = rank % 2 == 0;
    int total = 0;
    MPI_Allreduce(&rank, &total, 1, MPI_INT, MPI_SUM, both);
    EXPECT_EQ(total, even ? 4 : 6);
    const int root = !even ? 1 : rank == 2 ? MPI_ROOT : MPI_PROC_NULL;
    ints odd(2);
    MPI_Gather(&rank, 1, MPI_INT, odd.data(), 1, MPI_INT, root, both);
    EXPECT_EQ(odd, rank == 2 ? ints({1, 3}) : ints(2));
    MPI_Reduce(&rank, &total, 1, MPI_INT, MPI_MAX, root, both);
    MPI_Bcast(&total, 1, MPI_INT, root, both);
    EXPECT_EQ(total, root == MPI_PROC_NULL ? 4 : 3);
    MPI_Comm_free(&both);
  });
}

TEST(collectives, reach_the_neighbours_on_a_grid) {
  on_ranks({4}, [](int rank) {
    ints sizes(2);
    const ints periodic{0, 1};
    MPI_Dims_create(4, 2, sizes.data());
    MPI_Comm grid;
    MPI_Comm copy;
    MPI_Cart_create(world, 2, sizes.data(), periodic.data(), 1, &grid);
    MPI_Comm_dup(grid, &copy);
    in_every_form(MPI_Neighbor_alltoall, MPI_Ineighbor_alltoall, MPI_Neighbor_alltoall_init,
                  [&](auto call) {
                    ints got(4, -1);
                    call(counting(4, 10 * rank).data(), 1, MPI_INT, got.data(), 1, MPI_INT, copy);
                    EXPECT_THAT(got, ElementsAre(rank < 2 ? -1 : 10 * rank - 19,
                                                 rank < 2 ? 10 * rank + 20 : -1,
                                                 10 * (rank ^ 1) + 3, 10 * (rank ^ 1) + 2));
                  });
    MPI_Comm_free(&grid);
    MPI_Comm_free(&copy);
  });
}

} // namespace
