// Calls that need a rank which has finalised, has freed the communicator, or has died.

#include "ranks.hpp"

#include <csignal>
#include <thread>

using namespace tutti::test;
using namespace std::chrono_literals;

namespace {

constexpr int proc_failed = MPIX_ERR_PROC_FAILED;
constexpr int still_pending = MPIX_ERR_PROC_FAILED_PENDING;

bool can_be_cancelled(MPI_Request request) {
  MPI_Status status;
  int flag = 0;
  MPI_Cancel(&request);
  return MPI_Wait(&request, &status) == MPI_SUCCESS &&
         MPI_Test_cancelled(&status, &flag) == MPI_SUCCESS && flag != 0;
}

TEST(a_finalised_rank, fails_the_messages_that_need_it) {
  on_ranks({2}, [](int rank) {
    return_errors();
    int value = 7;
    if (rank == 1)
      return void(MPI_Send(&value, 1, MPI_INT, 0, 1, world));
    EXPECT_EQ(MPI_Recv(&value, 1, MPI_INT, 1, 0, world, MPI_STATUS_IGNORE), proc_failed);
    EXPECT_THAT(text_of(proc_failed), HasSubstr("rank 1 has finalised"));
    EXPECT_EQ(MPI_Recv(&value, 1, MPI_INT, 1, 1, world, MPI_STATUS_IGNORE), MPI_SUCCESS);
    EXPECT_EQ(MPI_Probe(1, 0, world, MPI_STATUS_IGNORE), proc_failed);
    EXPECT_EQ(MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, world, MPI_STATUS_IGNORE),
              proc_failed);
    EXPECT_EQ(MPI_Ssend(&value, 1, MPI_INT, 1, 0, world), proc_failed);
    EXPECT_EQ(MPI_Sendrecv_replace(&value, 1, MPI_INT, 1, 0, 1, 0, world, MPI_STATUS_IGNORE),
              proc_failed);

    const ints large(1 << 18);
    std::array<MPI_Request, 2> requests{};
    MPI_Recv_init(&value, 1, MPI_INT, 1, 0, world, &requests[0]);
    MPI_Start(&requests[0]);
    MPI_Isend(large.data(), 1 << 18, MPI_INT, 1, 0, world, &requests[1]);
    EXPECT_EQ(MPI_Waitany(2, requests.data(), &value, MPI_STATUS_IGNORE), proc_failed);
    EXPECT_EQ(value, 0);
    std::array<MPI_Status, 2> statuses{};
    EXPECT_EQ(MPI_Waitall(2, requests.data(), statuses.data()), MPI_ERR_IN_STATUS);
    EXPECT_EQ(statuses[1].MPI_ERROR, proc_failed);
    MPI_Request_free(&requests[0]);

    void* attached = MPI_BUFFER_AUTOMATIC;
    MPI_Buffer_attach(attached, 0);
    MPI_Bsend(large.data(), 1 << 18, MPI_INT, 1, 0, world);
    EXPECT_EQ(MPI_Buffer_detach(&attached, &value), proc_failed);

    // A send can still be taken back, and one that nobody waits for does not hold up the end.
    MPI_Isend(&value, 1, MPI_INT, 1, 0, world, &requests[0]);
    EXPECT_TRUE(can_be_cancelled(requests[0]));
    MPI_Issend(nullptr, 0, MPI_INT, 1, 0, world, &requests[0]);
    MPI_Request_free(&requests[0]);
  });
}

TEST(a_finalised_rank, fails_collectives_and_new_communicators) {
  on_ranks({3}, [](int rank) {
    return_errors();
    std::array<MPI_Comm, 2> copies{};
    for (MPI_Comm& each : copies)
      MPI_Comm_dup(world, &each);
    MPI_Barrier(copies[0]);
    MPI_Comm side;
    MPI_Comm_split(world, rank == 1, 0, &side);
    if (rank == 1)
      return;
    std::array<MPI_Request, 2> requests{};
    MPI_Comm made;
    MPI_Ibarrier(copies[0], &requests[0]);
    MPI_Comm_idup(copies[1], &made, &requests[1]);
    EXPECT_EQ(MPI_Intercomm_create(side, 0, world, 1, 0, &made), proc_failed);
    MPI_Group all;
    MPI_Comm_group(world, &all);
    EXPECT_EQ(MPI_Comm_create_from_group(all, "all", MPI_INFO_NULL, MPI_ERRORS_RETURN, &made),
              proc_failed);
    MPI_Group_free(&all);
    for (MPI_Request& each : requests)
      EXPECT_EQ(MPI_Wait(&each, MPI_STATUS_IGNORE), proc_failed);
    int flag = 1;
    EXPECT_EQ(MPIX_Comm_agree(world, &flag), proc_failed);
    ASSERT_EQ(MPIX_Comm_shrink(world, &made), MPI_SUCCESS);
    EXPECT_EQ(size_of(made), 2);
  });
}

TEST(a_finalised_rank, fails_a_barrier_of_the_world) {
  on_ranks({3, shm_and_tcp}, [](int rank) {
    return_errors();
    if (rank != 0) {
      EXPECT_EQ(MPI_Barrier(world), proc_failed);
    }
  });
}

TEST(a_finalised_rank, fails_epochs_and_keeps_no_lock) {
  on_ranks({2}, [](int rank) {
    void* base = nullptr;
    MPI_Win window;
    MPI_Win_allocate(8, 1, MPI_INFO_NULL, world, &base, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    if (rank == 1)
      MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Barrier(world);
    if (rank == 1)
      return;
    EXPECT_EQ(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window), MPI_SUCCESS);
    MPI_Win_unlock(0, window);
    MPI_Group all;
    MPI_Win_get_group(window, &all);
    MPI_Group other;
    MPI_Group_excl(all, 1, &rank, &other);
    EXPECT_EQ(MPI_Win_start(other, 0, window), proc_failed);
    MPI_Win_post(other, 0, window);
    EXPECT_EQ(MPI_Win_wait(window), proc_failed);
    EXPECT_EQ(MPI_Win_fence(0, window), proc_failed);
    EXPECT_EQ(MPI_Win_free(&window), proc_failed);
    MPI_Group_free(&all);
    MPI_Group_free(&other);
  });
}

TEST(a_finalised_rank, fails_nothing_that_can_do_without_it) {
  on_ranks({3}, [](int rank) {
    if (rank == 2) {
      // Long enough for each of the two waits to ask who has gone.
      for (const auto pause : {1000ms, 500ms}) {
        MPI_Recv(nullptr, 0, MPI_INT, 0, 0, world, MPI_STATUS_IGNORE);
        std::this_thread::sleep_for(pause);
        MPI_Send(nullptr, 0, MPI_INT, 0, 0, world);
      }
    }
    if (rank != 0)
      return;
    MPI_Status status;
    MPI_Sendrecv(nullptr, 0, MPI_INT, 2, 0, nullptr, 0, MPI_INT, MPI_ANY_SOURCE, 0, world, &status);
    EXPECT_EQ(status.MPI_SOURCE, 2);
    std::array<MPI_Request, 2> requests{};
    for (const int from : {1, 2})
      MPI_Irecv(nullptr, 0, MPI_INT, from, 0, world, &requests[from - 1]);
    MPI_Send(nullptr, 0, MPI_INT, 2, 0, world);
    int found = 0;
    MPI_Waitany(2, requests.data(), &found, &status);
    EXPECT_EQ(found, 1);
    MPI_Test(&requests[0], &found, &status);
    MPI_Iprobe(1, 0, world, &found, &status);
    EXPECT_TRUE(can_be_cancelled(requests[0]));
  });
}

TEST(a_rank_that_has_freed_the_communicator, fails_the_messages_that_need_it) {
  on_ranks({2}, [](int rank) {
    return_errors();
    MPI_Comm copy;
    MPI_Comm_dup(world, &copy);
    if (rank == 0) {
      EXPECT_EQ(MPI_Recv(nullptr, 0, MPI_INT, 1, 0, copy, MPI_STATUS_IGNORE), proc_failed);
      EXPECT_EQ(MPI_Ssend(nullptr, 0, MPI_INT, 1, 0, copy), proc_failed);
    }
    MPI_Comm_free(&copy);
    EXPECT_EQ(MPI_Barrier(world), MPI_SUCCESS);
  });
}

void receive_from_anybody_while_rank_1_dies(int rank) {
  return_errors();
  int value = 0;
  if (rank != 0) {
    MPI_Recv(&value, 1, MPI_INT, 0, 0, world, MPI_STATUS_IGNORE);
    if (rank == 1)
      std::raise(SIGKILL);
    return void(MPI_Send(&rank, 1, MPI_INT, 0, 1, world));
  }
  MPI_Request request;
  MPI_Status status;
  MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 1, world, &request);
  MPI_Send(&rank, 1, MPI_INT, 1, 0, world);
  EXPECT_EQ(MPI_Recv(nullptr, 0, MPI_INT, MPI_ANY_SOURCE, 2, world, &status), proc_failed);
  EXPECT_THAT(text_of(proc_failed), HasSubstr("rank 1 of the job has died"));
  EXPECT_EQ(MPI_Probe(MPI_ANY_SOURCE, 2, world, &status), proc_failed);
  int flag = 1;
  int index = -1;
  EXPECT_EQ(MPI_Iprobe(MPI_ANY_SOURCE, 2, world, &flag, &status), proc_failed);
  EXPECT_EQ(MPI_Wait(&request, &status), still_pending);
  EXPECT_EQ(MPI_Test(&request, &flag, &status), still_pending);
  EXPECT_EQ(flag, 0);
  EXPECT_EQ(MPI_Waitany(1, &request, &index, &status), still_pending);
  EXPECT_EQ(MPI_Testany(1, &request, &index, &flag, &status), still_pending);
  EXPECT_TRUE(index == 0 && flag == 0);
  const auto in_status = [&](int code) {
    return code == MPI_ERR_IN_STATUS && std::exchange(status.MPI_ERROR, 0) == still_pending;
  };
  EXPECT_TRUE(in_status(MPI_Waitall(1, &request, &status)));
  EXPECT_TRUE(in_status(MPI_Testall(1, &request, &flag, &status)));
  EXPECT_TRUE(in_status(MPI_Waitsome(1, &request, &flag, &index, &status)));

  int acknowledged = -1;
  MPIX_Comm_ack_failed(world, 0, &acknowledged);
  EXPECT_EQ(acknowledged, 0);
  MPIX_Comm_ack_failed(world, 5, &acknowledged);
  EXPECT_EQ(acknowledged, 1);
  EXPECT_EQ(MPI_Test(&request, &flag, &status), MPI_SUCCESS);
  // With two ranks, nobody else is left.
  MPI_Send(&rank, 1, MPI_INT, size_of(world) == 2 ? 0 : 2, size_of(world) == 2 ? 1 : 0, world);
  EXPECT_EQ(MPI_Wait(&request, &status), MPI_SUCCESS);
  EXPECT_EQ(status.MPI_SOURCE, size_of(world) == 2 ? 0 : 2);
}

TEST(a_wildcard_receive, is_interrupted_by_a_death_until_that_is_acknowledged) {
  if (in_rank())
    return as_rank({}, receive_from_anybody_while_rank_1_dies);
  for (const int ranks : {2, 3}) {
    const auto job = launch_this_test({.ranks = ranks, .on_failure = "continue"});
    EXPECT_THAT(lines_of(job.out), testing::Contains("[  PASSED  ] 1 test.").Times(ranks - 1))
        << job.out << job.err;
  }
}

TEST(a_wildcard_receive, ends_the_job_by_default_when_a_rank_exits_early) {
  const mpi_job plan{.ranks = 3, .on_failure = "continue"};
  if (in_rank())
    return as_rank(plan, [](int rank) {
      if (rank == 2)
        std::_Exit(0);
      MPI_Recv(nullptr, 0, MPI_INT, MPI_ANY_SOURCE, 0, world, MPI_STATUS_IGNORE);
    });
  const auto job = launch_this_test(plan);
  EXPECT_GT(job.status, 0);
  EXPECT_THAT(job.err, HasSubstr("MPI_Recv: rank 2 of the job has died"));
}

} // namespace
