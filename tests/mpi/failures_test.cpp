#include "ranks.hpp"

using namespace tutti::test;

namespace {

TEST(failures, bad_arguments_have_their_classes) {
  on_ranks({1}, [](int) {
    return_errors();
    int value = 0;
    MPI_Comm comm = world;
    MPI_Datatype fresh;
    MPI_Type_contiguous(1, MPI_INT, &fresh);
    EXPECT_EQ(MPI_Send(&value, 1, MPI_INT, 1, 0, world), MPI_ERR_RANK);
    EXPECT_EQ(text_of(MPI_ERR_RANK),
              "MPI_Send: the rank is 1, but the ranks are 0 to 0 (MPI_ERR_RANK)");
    EXPECT_EQ(MPI_Send(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, world), MPI_ERR_RANK);
    EXPECT_EQ(MPI_Send(&value, 1, MPI_INT, 0, MPI_ANY_TAG, world), MPI_ERR_TAG);
    EXPECT_EQ(MPI_Send(&value, -1, MPI_INT, 0, 0, world), MPI_ERR_COUNT);
    EXPECT_EQ(MPI_Send(nullptr, 1, MPI_INT, 0, 0, world), MPI_ERR_BUFFER);
    EXPECT_EQ(MPI_Send(&value, 1, fresh, 0, 0, world), MPI_ERR_TYPE);
    EXPECT_EQ(MPI_Send(&value, 1, MPI_DATATYPE_NULL, 0, 0, world), MPI_ERR_TYPE);
    EXPECT_EQ(MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_NULL), MPI_ERR_COMM);
    EXPECT_EQ(MPI_Send_c(&value, INT64_MAX, MPI_INT, 0, 0, world), MPI_ERR_VALUE_TOO_LARGE);
    EXPECT_EQ(MPI_Isend(&value, 1, MPI_INT, 0, 0, world, nullptr), MPI_ERR_ARG);
    EXPECT_EQ(MPI_Bcast(&value, 1, MPI_INT, MPI_ROOT, world), MPI_ERR_ROOT);
    EXPECT_EQ(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_FLOAT, MPI_BAND, world), MPI_ERR_OP);
    EXPECT_EQ(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_OP_NULL, world), MPI_ERR_OP);
    EXPECT_EQ(MPI_Cartdim_get(world, &value), MPI_ERR_TOPOLOGY);
    EXPECT_EQ(MPI_Comm_set_attr(world, MPI_TAG_UB, nullptr), MPI_ERR_KEYVAL);
    EXPECT_EQ(MPI_Comm_free(&comm), MPI_ERR_COMM);
    EXPECT_EQ(MPI_Barrier(world), MPI_SUCCESS);
    MPI_Type_free(&fresh);
  });
}

TEST(failures, a_call_that_is_not_covered_says_so) {
  on_ranks({1}, [](int) {
    int provided = 0;
    EXPECT_EQ(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided), MPI_ERR_UNSUPPORTED_OPERATION);
    return_errors();
    EXPECT_EQ(MPI_Close_port("x"), MPI_ERR_UNSUPPORTED_OPERATION);
    EXPECT_THAT(text_of(MPI_ERR_UNSUPPORTED_OPERATION), HasSubstr("MPI_Close_port"));
  });
}

std::vector<std::pair<MPI_Comm, int>> raised;

void note_raised(MPI_Comm* of, int* code, ...) {
  raised.emplace_back(*of, *code);
}

TEST(failures, go_to_the_handler_of_the_requests_communicator) {
  on_ranks({1}, [](int) {
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Comm_dup(world, &comm);
    MPI_Comm_create_errhandler(note_raised, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    MPI_Request request;
    MPI_Irecv(nullptr, 0, MPI_INT, 0, 0, comm, &request);
    MPI_Send("x", 1, MPI_CHAR, 0, 0, comm);
    EXPECT_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
    int own_class = 0;
    int code = 0;
    int found = 0;
    MPI_Add_error_class(&own_class);
    MPI_Add_error_code(own_class, &code);
    MPI_Add_error_string(code, "ours");
    MPI_Comm_call_errhandler(comm, code);
    MPI_Error_class(code, &found);
    EXPECT_TRUE(found == own_class && text_of(code) == "ours");
    EXPECT_THAT(raised, ElementsAre(std::pair{comm, int{MPI_ERR_TRUNCATE}}, std::pair{comm, code}));
    MPI_Comm_free(&comm);
    return_errors();
    EXPECT_EQ(MPI_Remove_error_code(code), MPI_ERR_ARG) << "it has a string";
    MPI_Remove_error_string(code);
    EXPECT_EQ(MPI_Remove_error_code(code), MPI_SUCCESS);
  });
}

TEST(failures, end_the_job_by_default_with_the_call_and_the_cause) {
  const mpi_job plan{2};
  if (in_rank())
    return as_rank(plan,
                   [](int rank) { MPI_Recv(&rank, 1, MPI_INT, 1 + rank, 0, world, nullptr); });
  const auto job = launch_this_test(plan);
  EXPECT_NE(job.status, 0);
  EXPECT_THAT(job.err, HasSubstr("rank 1: MPI_Recv: the rank is 2, but the ranks are 0 to 1"));
}

TEST(failures, an_abort_gives_the_job_its_status) {
  const mpi_job plan{1};
  if (in_rank())
    return as_rank(plan, [](int) { MPI_Abort(world, 42); });
  EXPECT_EQ(launch_this_test(plan).status, 42);
}

TEST(failures, a_mismatched_collective_is_an_error) {
  on_ranks({3, shm_and_tcp}, [](int rank) {
    return_errors();
    EXPECT_EQ(MPI_Allreduce(MPI_IN_PLACE, &rank, 1, MPI_INT, rank == 2 ? MPI_MAX : MPI_SUM, world),
              MPI_ERR_NOT_SAME);
    EXPECT_THAT(text_of(MPI_ERR_NOT_SAME), HasSubstr("differ in the reducer"));
  });
}

void outlive_rank_1(int rank) {
  return_errors();
  int flag = 1;
  MPIX_Comm_agree(world, &flag);
  if (rank == 1)
    std::raise(SIGKILL);
  // Rank 3 waits for one that lives, and so only the revocation ends its wait.
  const int code = MPI_Recv(&flag, 1, MPI_INT, rank == 3 ? 0 : 1, 0, world, MPI_STATUS_IGNORE);
  EXPECT_TRUE(code == (rank == 3 ? MPIX_ERR_REVOKED : MPIX_ERR_PROC_FAILED) ||
              (rank == 2 && code == MPIX_ERR_REVOKED))
      << text_of(code);
  if (rank == 0)
    MPIX_Comm_revoke(world);
  flag = ~(1 << rank);
  EXPECT_EQ(MPIX_Comm_agree(world, &flag), MPIX_ERR_PROC_FAILED);
  EXPECT_EQ(flag, ~0b1101);
  MPIX_Comm_failure_ack(world);
  EXPECT_EQ(MPIX_Comm_agree(world, &flag), MPI_SUCCESS);
  MPI_Comm rest;
  ASSERT_EQ(MPIX_Comm_shrink(world, &rest), MPI_SUCCESS);
  MPI_Allreduce(MPI_IN_PLACE, &rank, 1, MPI_INT, MPI_SUM, rest);
  EXPECT_EQ(rank, 5);
  MPI_Comm_free(&rest);
}

TEST(failures, the_survivors_revoke_agree_and_shrink) {
  on_ranks_but_one_that_is_killed(4, outlive_rank_1);
}

TEST(failures, the_survivors_agree_and_shrink_while_they_wait_for_something_else) {
  on_ranks_but_one_that_is_killed(3, [](int rank) {
    return_errors();
    int flag = 1;
    MPI_Comm_agree(world, &flag);
    if (rank == 1)
      std::raise(SIGKILL);
    flag = ~(1 << rank);
    MPI_Request agreeing;
    MPI_Comm_iagree(world, &flag, &agreeing);
    if (rank == 0)
      MPI_Recv(nullptr, 0, MPI_INT, 2, 0, world, MPI_STATUS_IGNORE);
    EXPECT_EQ(MPI_Wait(&agreeing, MPI_STATUS_IGNORE), MPI_ERR_PROC_FAILED);
    if (rank == 2)
      MPI_Send(nullptr, 0, MPI_INT, 0, 0, world);
    EXPECT_EQ(flag, ~0b101);
    MPI_Comm rest;
    MPI_Request shrinking;
    MPI_Comm_ishrink(world, &rest, &shrinking);
    ASSERT_EQ(MPI_Wait(&shrinking, MPI_STATUS_IGNORE), MPI_SUCCESS);
    EXPECT_EQ(size_of(rest), 2);
    MPI_Comm_revoke(rest);
    EXPECT_EQ(MPI_Send(nullptr, 0, MPI_INT, MPI_PROC_NULL, 0, rest), MPI_ERR_REVOKED);
    MPI_Comm_free(&rest);
  });
}

} // namespace
