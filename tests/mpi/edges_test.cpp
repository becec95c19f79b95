// Arguments that are unusual, and legal.

#include "ranks.hpp"

#include <thread>

using namespace tutti::test;

namespace {

MPI_Group group_with(const ints& ranks) {
  MPI_Group all;
  MPI_Group some;
  MPI_Comm_group(world, &all);
  MPI_Group_incl(all, static_cast<int>(ranks.size()), ranks.data(), &some);
  MPI_Group_free(&all);
  return some;
}

void leave_as_it_is(void*, void*, int*, MPI_Datatype*) {}

TEST(edges, of_grids) {
  on_ranks({2}, [](int rank) {
    ints given{3, 1, 2};
    MPI_Dims_create(6, 3, given.data());
    EXPECT_THAT(given, ElementsAre(3, 1, 2));
    given = {0, 6, 0};
    MPI_Dims_create(6, 3, given.data());
    EXPECT_THAT(given, ElementsAre(1, 6, 1));
    MPI_Dims_create(1, 0, nullptr);

    MPI_Comm point;
    MPI_Cart_create(world, 0, nullptr, nullptr, 0, &point);
    ASSERT_EQ(point == MPI_COMM_NULL, rank != 0);
    if (rank == 0) {
      MPI_Cart_get(point, 0, nullptr, nullptr, nullptr);
      MPI_Cart_rank(point, nullptr, &rank);
      EXPECT_EQ(rank, 0);
      MPI_Neighbor_allgather(nullptr, 1, MPI_INT, nullptr, 1, MPI_INT, point);
      MPI_Neighbor_alltoallw(nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr,
                             point);
      MPI_Comm_free(&point);
    }
    MPI_Comm line;
    MPI_Cart_create(world, 1, ints{2}.data(), ints{0}.data(), 0, &line);
    MPI_Cart_sub(line, ints{0}.data(), &point);
    EXPECT_EQ(size_of(point), 1);
    MPI_Neighbor_alltoall(nullptr, 0, MPI_INT, nullptr, 0, MPI_INT, line);
    MPI_Comm_free(&point);
    MPI_Comm_free(&line);
  });
}

TEST(edges, of_messages_and_requests) {
  on_ranks({1}, [](int) {
    MPI_Status status;
    MPI_Sendrecv_replace(nullptr, 3, MPI_INT, MPI_PROC_NULL, 0, MPI_PROC_NULL, 0, world, &status);
    EXPECT_EQ(status.MPI_SOURCE, MPI_PROC_NULL);
    const derived nothing{MPI_Type_vector, 3, 0, 2, MPI_INT};
    MPI_Sendrecv(nullptr, 5, nothing, 0, 1, nullptr, 0, MPI_INT, 0, 1, world, &status);
    EXPECT_EQ(count_in(status, nothing), 0);
    std::array<MPI_Request, 3> requests{};
    MPI_Recv_init(nullptr, 1, MPI_INT, MPI_PROC_NULL, 0, world, &requests[0]);
    MPI_Bsend_init(nullptr, 1, MPI_INT, MPI_PROC_NULL, 0, world, &requests[1]);
    MPI_Startall(2, requests.data());
    MPI_Issend(nullptr, 1, MPI_INT, MPI_PROC_NULL, 0, world, &requests[2]);
    MPI_Cancel(&requests[2]);
    MPI_Waitall(3, requests.data(), MPI_STATUSES_IGNORE);
    int index = 0;
    MPI_Waitany(3, requests.data(), &index, &status);
    EXPECT_EQ(index, MPI_UNDEFINED);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    MPI_Testsome(0, nullptr, &index, nullptr, nullptr);
    EXPECT_EQ(index, MPI_UNDEFINED);
    MPI_Testall(0, nullptr, &index, nullptr);
    EXPECT_EQ(index, 1);
    int position = 0;
    MPI_Pack(nullptr, 2, nothing, nullptr, 0, &position, world);
    MPI_Unpack(nullptr, 0, &position, nullptr, 0, MPI_INT, world);
    EXPECT_EQ(position, 0);
  });
}

TEST(edges, of_collectives) {
  on_ranks({3, shm_and_tcp}, [](int rank) {
    const ints none(3);
    const derived nothing{MPI_Type_contiguous, 0, MPI_INT};
    MPI_Op own;
    MPI_Op_create(leave_as_it_is, 0, &own);
    for (const auto& [count, type] : {std::pair{0, MPI_INT}, std::pair{2, *nothing}}) {
      MPI_Bcast(nullptr, count, type, 1, world);
      MPI_Gather(nullptr, count, type, nullptr, count, type, 1, world);
      MPI_Scatter(nullptr, count, type, nullptr, count, type, 1, world);
      MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, nullptr, count, type, world);
      MPI_Alltoall(nullptr, count, type, nullptr, count, type, world);
      for (MPI_Op op : {MPI_SUM, own}) {
        MPI_Reduce(nullptr, nullptr, count, type, op, 1, world);
        MPI_Allreduce(nullptr, nullptr, count, type, op, world);
        MPI_Scan(nullptr, nullptr, count, type, op, world);
        MPI_Exscan(nullptr, nullptr, count, type, op, world);
        MPI_Reduce_scatter_block(MPI_IN_PLACE, nullptr, count, type, op, world);
        MPI_Reduce_scatter(nullptr, nullptr, none.data(), type, op, world);
      }
    }
    MPI_Op_free(&own);
    MPI_Alltoallv(nullptr, none.data(), none.data(), MPI_INT, nullptr, none.data(), none.data(),
                  MPI_INT, world);

    // The displacement of an empty part may be anything, also beside a part that has gaps.
    const derived spaced{MPI_Type_vector, 2, 1, 2, MPI_INT};
    const ints sent{rank, -1, rank};
    ints all(9, -1);
    MPI_Allgatherv(sent.data(), rank == 1, spaced, all.data(), ints{0, 1, 0}.data(),
                   ints{-70, 1, 70}.data(), spaced, world);
    EXPECT_THAT(all, ElementsAre(-1, -1, -1, 1, -1, 1, -1, -1, -1));
    // The parts that are sent may be one and the same.
    MPI_Alltoallv(&rank, ints(3, 1).data(), none.data(), MPI_INT, all.data(), ints(3, 1).data(),
                  ints{2, 1, 0}.data(), MPI_INT, world);
    EXPECT_EQ(ints(all.begin(), all.begin() + 3), (ints{2, 1, 0}));
    int total = 0;
    MPI_Reduce_scatter(&rank, rank == 2 ? &total : nullptr, ints{0, 0, 1}.data(), MPI_INT, MPI_SUM,
                       world);
    EXPECT_EQ(total, rank == 2 ? 3 : 0);

    MPI_Comm both = even_and_odd();
    if (rank == 2)
      MPI_Reduce(nullptr, nullptr, 0, MPI_DATATYPE_NULL, MPI_OP_NULL, MPI_PROC_NULL, both);
    else
      MPI_Reduce(&rank, &total, 1, MPI_INT, MPI_MAX, rank == 0 ? MPI_ROOT : 0, both);
    EXPECT_TRUE(rank != 0 || total == 1);
    MPI_Comm_free(&both);
  });
}

TEST(edges, of_groups_and_windows) {
  on_ranks({2}, [](int rank) {
    MPI_Comm made = world;
    MPI_Comm_create(world, MPI_GROUP_EMPTY, &made);
    EXPECT_EQ(made, MPI_COMM_NULL);
    MPI_Comm_create_group(world, group_with({}), 0, &made);
    EXPECT_EQ(made, MPI_COMM_NULL);

    void* base = nullptr;
    std::array<MPI_Win, 3> windows{};
    MPI_Win_create(nullptr, 0, 1, MPI_INFO_NULL, world, &windows[0]);
    MPI_Win_allocate(0, 1, MPI_INFO_NULL, world, &base, &windows[1]);
    MPI_Win_allocate_shared(0, 1, MPI_INFO_NULL, world, &base, &windows[2]);
    for (MPI_Win& window : windows) {
      MPI_Win_post(MPI_GROUP_EMPTY, 0, window);
      MPI_Win_start(MPI_GROUP_EMPTY, 0, window);
      MPI_Win_complete(window);
      MPI_Win_wait(window);
      MPI_Win_lock(MPI_LOCK_SHARED, MPI_PROC_NULL, 0, window);
      MPI_Put(nullptr, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, window);
      MPI_Fetch_and_op(nullptr, nullptr, MPI_INT, MPI_PROC_NULL, 0, MPI_SUM, window);
      MPI_Compare_and_swap(nullptr, nullptr, nullptr, MPI_INT, MPI_PROC_NULL, 0, window);
      MPI_Win_flush_all(window);
      MPI_Win_unlock(MPI_PROC_NULL, window);
      MPI_Win_fence(0, window);
      MPI_Put(&rank, 0, MPI_INT, 1 - rank, 0, 0, MPI_INT, window);
      MPI_Get(&base, 0, MPI_INT, 1 - rank, 9, 0, MPI_INT, window);
      MPI_Accumulate(nullptr, 0, MPI_INT, 1 - rank, 0, 0, MPI_INT, MPI_SUM, window);
      MPI_Win_fence(0, window);
      MPI_Win_free(&window);
    }
  });
}

/// Each of two threads makes a communicator, and checks that it has met the right thread.
void make_two_at_once(const std::function<MPI_Comm(int)>& make) {
  const auto work = [&](int thread) {
    MPI_Comm made = make(thread);
    if (made == MPI_COMM_NULL)
      return;
    int theirs = -1;
    MPI_Allreduce(&thread, &theirs, 1, MPI_INT, MPI_MAX, made);
    EXPECT_EQ(theirs, thread);
    MPI_Comm_free(&made);
  };
  const std::jthread other{work, 1};
  work(0);
}

TEST(equal_tags, on_other_communicators_or_groups_do_not_meet) {
  on_ranks({.ranks = 3, .thread_level = MPI_THREAD_MULTIPLE}, [](int rank) {
    std::array<MPI_Comm, 2> peers{};
    std::array<MPI_Comm, 2> sides{};
    for (int i = 0; i < 2; ++i) {
      MPI_Comm_dup(world, &peers[i]);
      MPI_Comm_split(world, rank == 0, 0, &sides[i]);
    }
    const std::array pairs{group_with({0, 1}), group_with({0, 2})};
    const std::array singles{group_with({2}), group_with({1})};
    for (int round = 0; round < 10; ++round) {
      MPI_Comm made[2];
      make_two_at_once([&](int i) {
        MPI_Intercomm_create(sides[i], 0, peers[i], rank == 0, 5, &made[i]);
        return made[i];
      });
      make_two_at_once([&](int i) {
        MPI_Comm_create_group(peers[i], pairs[0], 5, &made[i]);
        return made[i];
      });
      // Rank 1 calls only once rank 2 is done, so rank 0 has both calls open.
      const auto in_turn = [&](int i, auto create) {
        if (rank == 1 && i == 0)
          MPI_Recv(nullptr, 0, MPI_INT, 2, 0, world, MPI_STATUS_IGNORE);
        create(pairs[i], &made[i]);
        if (rank == 2 && i == 1)
          MPI_Send(nullptr, 0, MPI_INT, 1, 0, world);
        return made[i];
      };
      make_two_at_once([&](int i) {
        return in_turn(
            i, [](MPI_Group of, MPI_Comm* into) { MPI_Comm_create_group(world, of, 5, into); });
      });
      make_two_at_once([&](int i) {
        return in_turn(i, [](MPI_Group of, MPI_Comm* into) {
          MPI_Comm_create_from_group(of, "5", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, into);
        });
      });
      make_two_at_once([&](int i) {
        const bool single = rank == 2 - i;
        MPI_Intercomm_create_from_groups(single ? singles[i] : pairs[i], 0,
                                         single ? pairs[i] : singles[i], 0, "5", MPI_INFO_NULL,
                                         MPI_ERRORS_ARE_FATAL, &made[i]);
        return made[i];
      });
    }
    for (int i = 0; i < 2; ++i) {
      for (MPI_Comm each : {peers[i], sides[i]})
        MPI_Comm_free(&each);
      for (MPI_Group each : {pairs[i], singles[i]})
        MPI_Group_free(&each);
    }
  });
}

} // namespace
