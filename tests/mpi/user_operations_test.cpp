// Where and when a user's operation runs.

#include "ranks.hpp"

#include <atomic>
#include <thread>

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

/// Set by the program's thread around its MPI calls.
constinit thread_local bool inside_mpi = false;
constinit std::atomic<int> misplaced_calls = 0;

void checked_sum(void* in, void* inout, int* count, MPI_Datatype*) {
  misplaced_calls += inside_mpi ? 0 : 1;
  for (int i = 0; i < *count; ++i)
    static_cast<int*>(inout)[i] += static_cast<const int*>(in)[i];
}

void with_checked_sum(const mpi_job& plan, const std::function<void(int, MPI_Op)>& body) {
  on_ranks(plan, [&](int rank) {
    MPI_Op op = MPI_OP_NULL;
    MPI_Op_create(checked_sum, 1, &op);
    inside_mpi = true;
    body(rank, op);
    MPI_Op_free(&op);
    EXPECT_EQ(misplaced_calls, 0);
  });
}

/// Long enough for the progress thread to take over.
void compute_for_a_while() {
  inside_mpi = false;
  std::this_thread::sleep_for(20ms);
  inside_mpi = true;
}

TEST(a_users_operation, runs_inside_an_mpi_call_of_the_programs_thread) {
  with_checked_sum({.ranks = 3, .transports = shm_and_tcp}, [](int rank, MPI_Op op) {
    for (const int count : {1, 100'000}) {
      const ints ones(3 * count, 1);
      std::array<ints, 5> results;
      results.fill(ints(count));
      std::array<MPI_Request, 4> pending{};
      MPI_Iallreduce(ones.data(), results[0].data(), count, MPI_INT, op, world, &pending[0]);
      MPI_Ireduce(ones.data(), results[1].data(), count, MPI_INT, op, 0, world, &pending[1]);
      MPI_Iscan(ones.data(), results[2].data(), count, MPI_INT, op, world, &pending[2]);
      MPI_Ireduce_scatter_block(ones.data(), results[3].data(), count, MPI_INT, op, world,
                                &pending[3]);
      compute_for_a_while();
      MPI_Allreduce(ones.data(), results[4].data(), count, MPI_INT, op, world);
      MPI_Waitall(4, pending.data(), MPI_STATUSES_IGNORE);
      const std::array expected{3, rank == 0 ? 3 : 0, rank + 1, 3, 3};
      for (std::size_t i = 0; i < results.size(); ++i)
        EXPECT_TRUE(results.at(i) == ints(count, expected.at(i))) << i;
    }
  });
}

void typed_sum(void* in, void* inout, int* count, MPI_Datatype* type) {
  int size = 0;
  MPI_Type_size(*type, &size);
  for (int i = 0; i < *count * size / 4; ++i)
    static_cast<int*>(inout)[i] += static_cast<const int*>(in)[i];
}

TEST(a_users_operation, gets_the_datatype_of_each_call_also_when_those_come_and_go) {
  on_ranks({.ranks = 2}, [](int) {
    MPI_Op op = MPI_OP_NULL;
    MPI_Op_create(typed_sum, 1, &op);
    for (const int length : {3, 3, 1, 7}) {
      MPI_Datatype type = MPI_DATATYPE_NULL;
      MPI_Type_contiguous(length, MPI_INT, &type);
      MPI_Type_commit(&type);
      ints values(length, 1);
      MPI_Allreduce(MPI_IN_PLACE, values.data(), 1, type, op, world);
      MPI_Allreduce(MPI_IN_PLACE, values.data(), 1, type, op, world);
      MPI_Type_free(&type);
      EXPECT_EQ(values, ints(length, 4));
    }
    MPI_Op_free(&op);
  });
}

// Rank 1 sends only once its reduction has ended, for which it needs rank 0's operation to run.
TEST(a_users_operation, runs_while_the_program_waits_or_tests_for_something_else) {
  with_checked_sum({.ranks = 2, .transports = shm_and_tcp}, [](int rank, MPI_Op op) {
    for (const bool probes : {false, true}) {
      ints data(100'000, 1);
      MPI_Request pending = MPI_REQUEST_NULL;
      MPI_Iallreduce(MPI_IN_PLACE, data.data(), 100'000, MPI_INT, op, world, &pending);
      if (rank == 0) {
        compute_for_a_while();
        for (int found = 0; probes && found == 0;)
          MPI_Iprobe(1, 0, world, &found, MPI_STATUS_IGNORE);
        MPI_Recv(nullptr, 0, MPI_INT, 1, 0, world, MPI_STATUS_IGNORE);
      }
      MPI_Wait(&pending, MPI_STATUS_IGNORE);
      if (rank == 1)
        MPI_Send(nullptr, 0, MPI_INT, 0, 0, world);
      EXPECT_EQ(data.back(), 2);
    }
  });
}

TEST(a_users_operation, follows_the_calls_from_thread_to_thread_when_they_are_serialised) {
  with_checked_sum({.ranks = 2, .thread_level = MPI_THREAD_SERIALIZED}, [](int, MPI_Op op) {
    int total = 1;
    MPI_Request pending = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, &total, 1, MPI_INT, op, world, &pending);
    std::thread{[&] {
      compute_for_a_while();
      MPI_Wait(&pending, MPI_STATUS_IGNORE);
    }}.join();
    EXPECT_EQ(total, 2);
  });
}

} // namespace
} // namespace tutti::test
