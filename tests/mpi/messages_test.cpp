#include "ranks.hpp"

#include <thread>

using namespace tutti::test;

namespace {

thread_local long allocations = 0;

bool was_cancelled(const MPI_Status& status) {
  int flag = -1;
  MPI_Test_cancelled(&status, &flag);
  return flag == 1;
}

TEST(messages, go_in_every_mode_and_size) {
  on_ranks({2, shm_and_tcp}, [](int rank) {
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (const auto send : {MPI_Send, MPI_Ssend, MPI_Rsend, MPI_Bsend}) {
      for (const int count : {0, 3, 50'000}) {
        ints got(count + 1, -1);
        MPI_Request request;
        MPI_Status status;
        MPI_Irecv(got.data(), count + 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, world, &request);
        MPI_Barrier(world);
        send(counting(count, rank).data(), count, MPI_INT, 1 - rank, INT_MAX, world);
        MPI_Wait(&request, &status);
        EXPECT_EQ(request, MPI_REQUEST_NULL);
        EXPECT_EQ(status.MPI_SOURCE, 1 - rank);
        EXPECT_EQ(status.MPI_TAG, INT_MAX);
        got.resize(count_in(status, MPI_INT));
        EXPECT_TRUE(got == counting(count, 1 - rank));
      }
    }
  });
}

TEST(messages, persistent_requests_start_again_after_their_type_is_freed) {
  on_ranks({2}, [](int rank) {
    ints sent(4);
    ints got(2);
    std::array<MPI_Request, 2> requests;
    MPI_Ssend_init(sent.data(), 1, derived{MPI_Type_vector, 2, 1, 3, MPI_INT}, 1 - rank, 0, world,
                   &requests[0]);
    MPI_Recv_init_c(got.data(), 2, MPI_INT, 1 - rank, 0, world, &requests[1]);
    for (int round = 0; round < 3; ++round) {
      std::iota(sent.begin(), sent.end(), round);
      MPI_Startall(2, requests.data());
      MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
      EXPECT_THAT(got, ElementsAre(round, round + 3));
    }
    int index = 0;
    MPI_Waitany(2, requests.data(), &index, MPI_STATUS_IGNORE);
    EXPECT_EQ(index, MPI_UNDEFINED);
    for (auto& each : requests)
      MPI_Request_free(&each);
  });
}

TEST(messages, probes_find_and_take) {
  on_ranks({1}, [](int) {
    int flag = 1;
    MPI_Status status;
    MPI_Message message;
    MPI_Iprobe(0, 1, world, &flag, &status);
    EXPECT_FALSE(flag);
    for (const int value : {10, 11})
      MPI_Send(&value, 1, MPI_INT, 0, 1, world);
    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, world, &status);
    EXPECT_EQ(count_in(status, MPI_SHORT), 2);
    EXPECT_EQ(count_in(status, MPI_DOUBLE), MPI_UNDEFINED);
    MPI_Improbe(0, 1, world, &flag, &message, &status);
    ASSERT_TRUE(flag);
    ints got(2);
    MPI_Recv(&got[0], 1, MPI_INT, 0, 1, world, &status);
    MPI_Mrecv(&got[1], 1, MPI_INT, &message, &status);
    EXPECT_THAT(got, ElementsAre(11, 10));
    MPI_Mprobe(MPI_PROC_NULL, 1, world, &message, &status);
    EXPECT_EQ(message, MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(nullptr, 0, MPI_INT, &message, &status);
    EXPECT_EQ(status.MPI_SOURCE, MPI_PROC_NULL);
  });
}

TEST(messages, polling_finds_one_that_waits_at_its_sender_behind_a_flood) {
  on_ranks({.ranks = 2, .variables = {{"TUTTI_SLAB_COUNT", "2"}}}, [](int rank) {
    constexpr int flood = 2000;
    ints data(1024);
    if (rank == 1) {
      std::vector<MPI_Request> requests(flood + 1);
      for (int i = 0; i <= flood; ++i)
        MPI_Isend(data.data(), 1024, MPI_INT, 0, i / flood, world, &requests[i]);
      MPI_Waitall(flood + 1, requests.data(), MPI_STATUSES_IGNORE);
      return;
    }
    for (int flag = 0; flag == 0;)
      MPI_Iprobe(1, 1, world, &flag, MPI_STATUS_IGNORE);
    for (int i = 0; i <= flood; ++i)
      MPI_Recv(data.data(), 1024, MPI_INT, 1, MPI_ANY_TAG, world, MPI_STATUS_IGNORE);
  });
}

TEST(messages, can_be_cancelled_until_they_match) {
  on_ranks({2, shm_and_tcp}, [](int rank) {
    int value = 0;
    std::array<MPI_Request, 3> requests;
    std::array<MPI_Status, 3> statuses;
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    MPI_Ibsend(counting(50'000).data(), 50'000, MPI_INT, 1 - rank, 3, world, &requests[2]);
    MPI_Irecv(&value, 1, MPI_INT, 1 - rank, 1, world, &requests[0]);
    MPI_Issend(&rank, 1, MPI_INT, 1 - rank, 2, world, &requests[1]);
    for (auto& each : requests)
      MPI_Cancel(&each);
    MPI_Waitall(3, requests.data(), statuses.data());
    EXPECT_TRUE(std::ranges::all_of(statuses, was_cancelled));
  });
}

TEST(messages, small_ones_that_have_left_are_cancelled_at_their_receiver) {
  on_ranks({2, shm_and_tcp}, [](int rank) {
    ints values = counting(5);
    if (rank == 0) {
      std::array<MPI_Request, 5> requests;
      std::array<MPI_Status, 5> statuses;
      MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
      MPI_Isend(&values[0], 1, MPI_INT, 1, 0, world, &requests[0]);
      MPI_Barrier(world);
      MPI_Isend(&values[1], 1, MPI_INT, 1, 0, world, &requests[1]);
      MPI_Ibsend(&values[2], 1, MPI_INT, 1, 0, world, &requests[2]);
      MPI_Send_init(&values[3], 1, MPI_INT, 1, 0, world, &requests[3]);
      MPI_Start(&requests[3]);
      MPI_Isend(&values[4], 1, MPI_INT, 1, 0, world, &requests[4]);
      for (auto& each : std::span{requests}.first(4))
        MPI_Cancel(&each);
      for (int flag = 0; flag == 0;)
        MPI_Request_get_status(requests[1], &flag, MPI_STATUS_IGNORE);
      MPI_Waitall(5, requests.data(), statuses.data());
      for (int i = 0; i < 5; ++i)
        EXPECT_EQ(was_cancelled(statuses[i]), i >= 1 && i <= 3) << i;
      MPI_Start(&requests[3]);
      MPI_Wait(&requests[3], &statuses[3]);
      EXPECT_FALSE(was_cancelled(statuses[3]));
      MPI_Request_free(&requests[3]);
      MPI_Barrier(world);
      return;
    }
    ints got(3, -1);
    MPI_Recv(&got[0], 1, MPI_INT, 0, 0, world, MPI_STATUS_IGNORE);
    MPI_Barrier(world);
    MPI_Barrier(world);
    for (int& each : std::span{got}.subspan(1))
      MPI_Recv(&each, 1, MPI_INT, 0, 0, world, MPI_STATUS_IGNORE);
    EXPECT_THAT(got, ElementsAre(0, 4, 3));
  });
}

TEST(messages, a_truncated_receive_has_its_status) {
  on_ranks({1}, [](int) {
    return_errors();
    ints got(3);
    std::array<MPI_Request, 3> requests;
    std::array<MPI_Status, 3> statuses;
    for (int i = 0; i < 3; ++i)
      MPI_Irecv(&got[i], 1, MPI_INT, 0, i, world, &requests[i]);
    MPI_Send(counting(1, 5).data(), 1, MPI_INT, 0, 0, world);
    MPI_Send(counting(2, 6).data(), 2, MPI_INT, 0, 1, world);
    EXPECT_EQ(MPI_Waitall(3, requests.data(), statuses.data()), MPI_ERR_IN_STATUS);
    EXPECT_THAT(got, ElementsAre(5, 6, 0));
    EXPECT_EQ(statuses[0].MPI_ERROR, MPI_SUCCESS);
    EXPECT_EQ(statuses[1].MPI_ERROR, MPI_ERR_TRUNCATE);
    EXPECT_EQ(statuses[1].MPI_TAG, 1);
    EXPECT_EQ(statuses[2].MPI_ERROR, MPI_ERR_PENDING);
    MPI_Request_free(&requests[2]);
  });
}

TEST(messages, the_wait_family_reports_what_is_complete) {
  on_ranks({1}, [](int) {
    ints got(3);
    ints indices(3);
    int count = -1;
    int flag = -1;
    std::array<MPI_Request, 3> requests;
    for (int i = 0; i < 3; ++i)
      MPI_Irecv(&got[i], 1, MPI_INT, 0, i, world, &requests[i]);
    MPI_Testsome(3, requests.data(), &count, indices.data(), MPI_STATUSES_IGNORE);
    EXPECT_EQ(count, 0);
    for (const int tag : {2, 0})
      MPI_Ssend(&tag, 1, MPI_INT, 0, tag, world);
    MPI_Testall(3, requests.data(), &flag, MPI_STATUSES_IGNORE);
    EXPECT_FALSE(flag);
    MPI_Request_get_status_any(3, requests.data(), &count, &flag, MPI_STATUS_IGNORE);
    EXPECT_TRUE(flag && count == 0 && requests[0] != MPI_REQUEST_NULL);
    MPI_Waitsome(3, requests.data(), &count, indices.data(), MPI_STATUSES_IGNORE);
    EXPECT_THAT(ints(indices.begin(), indices.begin() + count), ElementsAre(0, 2));
    MPI_Ssend(&count, 1, MPI_INT, 0, 1, world);
    MPI_Testany(3, requests.data(), &count, &flag, MPI_STATUS_IGNORE);
    EXPECT_TRUE(flag && count == 1);
    MPI_Waitsome(3, requests.data(), &count, indices.data(), MPI_STATUSES_IGNORE);
    EXPECT_EQ(count, MPI_UNDEFINED);
  });
}

TEST(messages, buffered_ones_keep_to_the_attached_size) {
  on_ranks({1}, [](int) {
    return_errors();
    ints data = counting(50'000);
    std::vector<char> attached(200'000 + MPI_BSEND_OVERHEAD);
    const auto send = [&] { return MPI_Bsend(data.data(), 50'000, MPI_INT, 0, 0, world); };
    EXPECT_EQ(send(), MPI_ERR_BUFFER);
    MPI_Buffer_attach(attached.data(), static_cast<int>(attached.size()));
    for (int round = 0; round < 2; ++round) {
      EXPECT_EQ(send(), MPI_SUCCESS);
      EXPECT_EQ(send(), MPI_ERR_BUFFER);
      data.assign(50'000, 0);
      MPI_Recv(data.data(), 50'000, MPI_INT, 0, 0, world, MPI_STATUS_IGNORE);
      EXPECT_TRUE(data == counting(50'000));
      MPI_Buffer_flush();
    }
    void* memory = nullptr;
    MPI_Count size = 0;
    MPI_Buffer_detach_c(&memory, &size);
    EXPECT_TRUE(memory == attached.data() && size == std::ssize(attached));
  });
}

TEST(messages, small_buffered_ones_take_little_more_than_their_size) {
  on_ranks({.ranks = 1, .variables = {{"TUTTI_EAGER_LIMIT", "0"}}}, [](int) {
    std::array<char, 2000> attached;
    ints data(10);
    MPI_Buffer_attach(attached.data(), 2000);
    for (int i = 0; i < 10; ++i)
      MPI_Bsend(data.data(), 10, MPI_INT, 0, 0, world);
    for (int i = 0; i < 10; ++i)
      MPI_Recv(data.data(), 10, MPI_INT, 0, 0, world, MPI_STATUS_IGNORE);
    void* memory = nullptr;
    MPI_Buffer_detach(&memory, data.data());
  });
}

TEST(messages, a_freed_send_arrives_although_its_sender_finalises) {
  static ints data = counting(100'000);
  on_ranks({2, shm_and_tcp}, [](int rank) {
    MPI_Request request;
    if (rank == 0) {
      MPI_Isend(data.data(), 100'000, MPI_INT, 1, 0, world, &request);
      MPI_Request_free(&request);
    } else {
      ints got(100'000);
      MPI_Recv(got.data(), 100'000, MPI_INT, 0, 0, world, MPI_STATUS_IGNORE);
      EXPECT_TRUE(got == data);
    }
  });
}

TEST(messages, threads_exchange_at_once_and_complete_generalized_requests) {
  on_ranks({.ranks = 2, .thread_level = MPI_THREAD_MULTIPLE}, [](int rank) {
    MPI_Comm comm;
    MPI_Comm_dup(world, &comm);
    int frees = 0;
    std::array<MPI_Request, 3> requests;
    std::vector<std::jthread> threads;
    for (int tag = 0; tag < 3; ++tag) {
      MPI_Grequest_start(
          [](void*, MPI_Status* status) { return MPI_Status_set_elements(status, MPI_INT, 7); },
          [](void* count) { return ++*static_cast<int*>(count), 0; }, nullptr, &frees,
          &requests[tag]);
      threads.emplace_back([=, done = requests[tag]] {
        for (int i = 0; i < 50; ++i) {
          int value = i + rank;
          MPI_Request request;
          MPI_Isendrecv_replace(&value, 1, MPI_INT, 1 - rank, tag, 1 - rank, tag, comm, &request);
          MPI_Wait(&request, MPI_STATUS_IGNORE);
          EXPECT_EQ(value, i + 1 - rank);
        }
        MPI_Grequest_complete(done);
      });
    }
    for (int left = 3, index = 0; left > 0; --left) {
      MPI_Status status{};
      MPI_Waitany(3, requests.data(), &index, &status);
      EXPECT_EQ(count_in(status, MPI_INT), 7);
    }
    EXPECT_EQ(frees, 3);
    MPI_Comm_free(&comm);
  });
}

TEST(messages, small_ones_and_small_collectives_allocate_nothing) {
#ifdef TUTTI_SANITIZED
  GTEST_SKIP() << "the sanitizer has its own operator new";
#endif
  on_ranks({1}, [](int) {
    const auto steps = [] {
      const long before = allocations;
      for (int i = 0; i < 200; ++i) {
        double sent = 1;
        double got = 0;
        std::array<MPI_Request, 2> requests;
        MPI_Irecv(&got, 1, MPI_DOUBLE, 0, 0, world, &requests[0]);
        MPI_Isend(&sent, 1, MPI_DOUBLE, 0, 0, world, &requests[1]);
        MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
        MPI_Sendrecv(&sent, 1, MPI_DOUBLE, 0, 0, &got, 1, MPI_DOUBLE, 0, 0, world, nullptr);
        MPI_Allreduce(&sent, &got, 1, MPI_DOUBLE, MPI_SUM, world);
      }
      return allocations - before;
    };
    EXPECT_GT(steps(), 0);
    EXPECT_EQ(std::min({steps(), steps(), steps()}), 0);
  });
}

TEST(messages, to_the_own_rank_have_ended_or_been_cancelled_at_the_first_test) {
  on_ranks({1}, [](int) {
    for (const int count : {1, 10'000, 4'000'000}) {
      for (const auto send : {MPI_Isend, MPI_Issend}) {
        const ints sent(count, 7);
        ints got(count);
        std::array<MPI_Request, 2> both{};
        MPI_Status status;
        int done = 0;
        int cancelled = 0;
        send(sent.data(), count, MPI_INT, 0, 0, world, both.data());
        MPI_Cancel(both.data());
        MPI_Test(both.data(), &done, &status);
        ASSERT_TRUE(done) << count;
        MPI_Test_cancelled(&status, &cancelled);
        EXPECT_TRUE(cancelled) << count;
        send(sent.data(), count, MPI_INT, 0, 0, world, both.data());
        MPI_Irecv(got.data(), count, MPI_INT, MPI_ANY_SOURCE, 0, world, &both[1]);
        MPI_Testall(2, both.data(), &done, MPI_STATUSES_IGNORE);
        ASSERT_TRUE(done && got == sent) << count;
      }
    }
  });
}

TEST(messages, from_the_own_rank_end_at_once_when_matched_and_among_several) {
  on_ranks({2}, [](int rank) {
    ints got(3);
    std::array<MPI_Request, 3> requests{};
    for (int i = 0; i < 3; ++i)
      MPI_Irecv(&got[i], 1, MPI_INT, rank, i, world, &requests[i]);
    for (int i = 0; i < 3; ++i)
      MPI_Ssend(&i, 1, MPI_INT, rank, i, world);
    int done = 0;
    MPI_Waitsome(3, requests.data(), &done, ints(3).data(), MPI_STATUSES_IGNORE);
    ASSERT_EQ(done, 3);
    MPI_Issend(&rank, 1, MPI_INT, rank, 0, world, requests.data());
    MPI_Message message;
    MPI_Mprobe(MPI_ANY_SOURCE, 0, world, &message, MPI_STATUS_IGNORE);
    MPI_Imrecv(got.data(), 1, MPI_INT, &message, &requests[1]);
    MPI_Test(&requests[1], &done, MPI_STATUS_IGNORE);
    EXPECT_TRUE(done);
    MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  });
}

} // namespace

#ifndef TUTTI_SANITIZED

void* operator new(std::size_t size) {
  ++allocations;
  if (void* memory = std::malloc(size))
    return memory;
  throw std::bad_alloc{};
}

void operator delete(void* memory) noexcept {
  std::free(memory);
}

void operator delete(void* memory, std::size_t) noexcept {
  std::free(memory);
}

#endif
