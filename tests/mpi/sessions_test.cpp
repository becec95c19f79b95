#include "ranks.hpp"

using namespace tutti::test;

namespace {

/// What a library does with MPI between its start and its end.
class library {
public:
  library() {
    EXPECT_EQ(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session), MPI_SUCCESS);
    MPI_Group all;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Comm_create_from_group(all, "library", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    MPI_Group_free(&all);
  }
  library(const library&) = delete;
  ~library() {
    MPI_Comm_free(&comm);
    EXPECT_EQ(MPI_Session_finalize(&session), MPI_SUCCESS);
  }

  int count_ranks() const {
    int count = 1;
    EXPECT_EQ(MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
    return count;
  }

  MPI_Session session = MPI_SESSION_NULL;
  MPI_Comm comm = MPI_COMM_NULL;
};

TEST(sessions, start_and_stop_many_times_without_a_world) {
  if (!in_rank())
    return on_ranks({3, shm_and_tcp}, {});
  for (int round = 0; round < 20; ++round)
    EXPECT_EQ(library{}.count_ranks(), 3);
  int initialised = 1;
  MPI_Initialized(&initialised);
  EXPECT_EQ(initialised, 0);
}

TEST(sessions, outlive_the_world_and_can_follow_it) {
  if (!in_rank())
    return on_ranks({3}, {});
  {
    const library early;
    as_rank({.thread_level = MPI_THREAD_MULTIPLE}, [](int) { MPI_Barrier(world); });
    EXPECT_EQ(early.count_ranks(), 3);
  }
  EXPECT_EQ(library{}.count_ranks(), 3);
}

// Leaving makes new connections, which need OpenSSL while the process exits.
TEST(sessions, let_many_ranks_leave_at_their_exit) {
  if (!in_rank())
    return on_ranks({12}, {});
  EXPECT_EQ(library{}.count_ranks(), 12);
}

TEST(sessions, say_why_none_can_begin_once_the_process_has_left) {
  if (!in_rank())
    return on_ranks({1}, {});
  as_rank({}, [](int) {});
  MPI_Session late;
  EXPECT_EQ(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &late), MPI_ERR_OTHER);
  EXPECT_THAT(text_of(MPI_ERR_OTHER), HasSubstr("has left its job in MPI_Finalize"));
}

TEST(sessions, have_their_own_handler_and_buffer) {
  on_ranks({1}, [](int rank) {
    const library ours;
    MPI_Group none;
    EXPECT_EQ(MPI_Group_from_session_pset(ours.session, "mpi://moon", &none), MPI_ERR_ARG);
    MPI_Session_attach_buffer(ours.session, MPI_BUFFER_AUTOMATIC, 0);
    EXPECT_EQ(MPI_Bsend(&rank, 1, MPI_INT, 0, 0, ours.comm), MPI_SUCCESS);
    MPI_Recv(&rank, 1, MPI_INT, 0, 0, ours.comm, MPI_STATUS_IGNORE);
    return_errors();
    EXPECT_EQ(MPI_Bsend(&rank, 1, MPI_INT, 0, 0, world), MPI_ERR_BUFFER);
  });
}

} // namespace
