// MPI and Tutti's own interface in one process.

#include "ranks.hpp"

#include <tutti/mpi.hpp>
#include <tutti/tutti.hpp>

#include <caf/all.hpp>

#include <malloc.h>

using namespace tutti::test;

namespace {

TEST(together, an_actor_answers_while_its_process_waits_in_mpi) {
  on_ranks({2}, [](int rank) {
    const tutti::node& node = *tutti::mpi::current_node();
    const auto doubler = node.system().spawn(
        [] { return caf::behavior{[](std::int32_t value) { return 2 * value; }}; });
    ASSERT_TRUE(node.publish("doubler", doubler));
    int answer = 0;
    if (rank == 0) {
      caf::scoped_actor self{node.system()};
      self->request(node.lookup(1, "doubler").wait().value(), caf::infinite, std::int32_t{21})
          .receive([&](std::int32_t value) { answer = value; }, [](const caf::error&) {});
    }
    MPI_Bcast(&answer, 1, MPI_INT, 0, world);
    EXPECT_EQ(answer, 42);
    caf::anon_send_exit(doubler, caf::exit_reason::user_shutdown);
  });
}

TEST(together, mpi_borrows_a_node_and_shares_its_messages) {
  if (!in_rank())
    return on_ranks({2}, {});
  const auto node = tutti::node::start().value();
  EXPECT_EQ(tutti::mpi::current_node(), nullptr);
  ASSERT_TRUE(tutti::mpi::use_node(node));
  as_rank({}, [&](int rank) {
    EXPECT_FALSE(tutti::mpi::use_node(node));
    EXPECT_FALSE(tutti::mpi::communicator_of(MPI_COMM_NULL));
    MPI_Send(&rank, 1, MPI_INT, 1 - rank, 3, world);
    const auto native = tutti::mpi::communicator_of(world).value();
    EXPECT_EQ(native.receive(1 - rank, tutti::tag{3}, ints(1)).wait().value().data[0], 1 - rank);
  });
  EXPECT_TRUE(tutti::communicator::world(node).barrier().wait());
}

/// How much of 2 MiB in small blocks the heap keeps once they are freed.
std::size_t heap_kept_at_top() {
  std::vector<std::vector<char>>(64, std::vector<char>(32 << 10)).clear();
  return ::mallinfo2().keepcost;
}

TEST(together, mpi_keeps_freed_heap_for_a_programs_next_step) {
#ifdef TUTTI_SANITIZED
  GTEST_SKIP() << "a sanitizer has a heap of its own";
#endif
  on_ranks({1}, [](int) { EXPECT_GT(heap_kept_at_top(), 1 << 20); });
}

TEST(together, a_partitioned_receive_finds_a_sender_that_initialises_mpi_later) {
  if (!in_rank())
    return on_ranks({2}, {});
  const auto node = tutti::node::start().value();
  const auto native = tutti::communicator::world(node);
  ASSERT_TRUE(tutti::mpi::use_node(node));
  ASSERT_TRUE(node.rank() == 1 || native.receive(1, tutti::tag{0}, ints{}).wait());
  as_rank({}, [&](int rank) {
    int value = 7 - rank;
    MPI_Request request;
    if (rank == 0)
      MPI_Psend_init(&value, 1, 1, MPI_INT, 1, 0, world, MPI_INFO_NULL, &request);
    else
      MPI_Precv_init(&value, 1, 1, MPI_INT, 0, 0, world, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    // Active messages are handled in their order, so the receive's first word has been refused too.
    if (rank == 1)
      EXPECT_TRUE(!node.send_active(0, tutti::handler_id{1}, ints{}).wait() &&
                  native.send(0, tutti::tag{0}, ints{}).wait());
    else
      MPI_Pready(0, request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQ(value, 7);
    MPI_Request_free(&request);
  });
}

} // namespace
