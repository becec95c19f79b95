#include "ranks.hpp"

using namespace tutti::test;

namespace {

/// From rank 0 to rank 1.
MPI_Request partitioned(ints& data, int partitions, int count, MPI_Datatype type = MPI_INT) {
  MPI_Request made = MPI_REQUEST_NULL;
  if (rank_in(world) == 0)
    MPI_Psend_init(data.data(), partitions, count, type, 1, 5, world, MPI_INFO_NULL, &made);
  else
    MPI_Precv_init_c(data.data(), partitions, count, type, 0, 5, world, MPI_INFO_NULL, &made);
  return made;
}

void await_partition(MPI_Request receive, int partition) {
  for (int arrived = 0; arrived == 0;)
    ASSERT_EQ(MPI_Parrived(receive, partition, &arrived), MPI_SUCCESS);
}

TEST(partitions, arrive_one_by_one_however_the_two_sides_cut_them) {
  on_ranks({2, shm_and_tcp}, [](int rank) {
    const derived spaced{MPI_Type_create_resized, MPI_INT, 0, 8};
    ints data(12);
    MPI_Request request = rank == 0 ? partitioned(data, 3, 2) : partitioned(data, 2, 3, spaced);
    for (int round = 0; round < 3; ++round) {
      std::ranges::copy(rank == 0 ? counting(12, round) : ints(12, -1), data.begin());
      MPI_Start(&request);
      if (rank == 0) {
        MPI_Pready_range(1, 2, request);
        MPI_Barrier(world);
        MPI_Pready(0, request);
      } else {
        await_partition(request, 1);
        int first = 1;
        MPI_Parrived(request, 0, &first);
        EXPECT_TRUE(first == 0 && data[10] == round + 5);
        MPI_Barrier(world);
      }
      MPI_Status status;
      EXPECT_EQ(MPI_Wait(&request, &status), MPI_SUCCESS);
      for (int i = 0; rank == 1 && i < 12; ++i)
        EXPECT_EQ(data[i], i % 2 == 0 ? round + i / 2 : -1);
      EXPECT_TRUE(rank == 0 || (status.MPI_TAG == 5 && count_in(status, MPI_INT) == 6));
    }
    MPI_Request_free(&request);
  });
}

TEST(partitions, match_in_the_order_of_making_and_never_a_wildcard) {
  on_ranks({2}, [](int rank) {
    std::array data{ints{1 - rank}, ints{2 - 2 * rank}};
    std::array requests{partitioned(data[0], 1, 1), partitioned(data[1], 1, 1)};
    MPI_Start(&requests[rank]);
    MPI_Start(&requests[1 - rank]);
    if (rank == 0) {
      MPI_Pready(0, requests[1]);
      MPI_Pready(0, requests[0]);
    }
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
    EXPECT_THAT(data, ElementsAre(ints{1}, ints{2}));
    int found = 1;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, world, &found, MPI_STATUS_IGNORE);
    EXPECT_EQ(found, 0);
    for (MPI_Request& each : requests)
      MPI_Request_free(&each);
  });
}

TEST(partitions, of_different_sizes_fail_both_sides) {
  on_ranks({2}, [](int rank) {
    return_errors();
    ints data(3);
    MPI_Request request = partitioned(data, 1, 3 - rank);
    MPI_Start(&request);
    EXPECT_EQ(MPI_Pready(0, request), rank == 0 ? MPI_SUCCESS : MPI_ERR_REQUEST);
    EXPECT_NE(MPI_Pready(0, request), MPI_SUCCESS);
    EXPECT_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    EXPECT_THAT(text_of(MPI_ERR_TRUNCATE), HasSubstr("send has 12 bytes, and its receive 8"));
    MPI_Request_free(&request);
  });
}

TEST(partitions, fail_when_the_sender_dies_half_way) {
  on_ranks_but_one_that_is_killed(2, [](int rank) {
    return_errors();
    ints data(2);
    MPI_Request request = partitioned(data, 2, 1);
    MPI_Start(&request);
    if (rank == 0) {
      MPI_Pready(0, request);
      MPI_Recv(nullptr, 0, MPI_INT, 1, 0, world, MPI_STATUS_IGNORE);
      std::raise(SIGKILL);
    }
    await_partition(request, 0);
    MPI_Send(nullptr, 0, MPI_INT, 0, 0, world);
    EXPECT_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_PROC_FAILED);
    MPI_Request_free(&request);
  });
}

TEST(partitions, fail_when_the_receiver_finalises_instead) {
  on_ranks({2}, [](int rank) {
    if (rank == 1)
      return;
    return_errors();
    ints data(1);
    MPI_Request request = partitioned(data, 1, 1);
    MPI_Start(&request);
    MPI_Pready(0, request);
    EXPECT_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_PROC_FAILED);
    MPI_Request_free(&request);
  });
}

} // namespace
