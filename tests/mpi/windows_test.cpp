#include "mpi/ranks.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <optional>
#include <span>
#include <thread>

namespace tutti::test {
namespace {

/// This rank and its two neighbours in a ring of all ranks.
struct ring_position {
  int next() const { return (own + 1) % count; }
  int previous() const { return (own + count - 1) % count; }

  int own = rank_in(world);
  int count = size_of(world);
};

/// A window of zeros on all ranks.
class int_window {
public:
  int_window(int flavor, std::size_t length) : owned_(length), origins_(ring_position{}.count) {
    const auto size = static_cast<MPI_Aint>(length * sizeof(int));
    int* base = owned_.data();
    if (flavor == MPI_WIN_FLAVOR_CREATE) {
      MPI_Win_create(base, size, sizeof(int), MPI_INFO_NULL, world, &handle);
    } else if (flavor == MPI_WIN_FLAVOR_ALLOCATE) {
      MPI_Win_allocate_c(size, sizeof(int), MPI_INFO_NULL, world, &base, &handle);
    } else if (flavor == MPI_WIN_FLAVOR_SHARED) {
      MPI_Win_allocate_shared(size, sizeof(int), MPI_INFO_NULL, world, &base, &handle);
    } else {
      MPI_Win_create_dynamic(MPI_INFO_NULL, world, &handle);
      MPI_Win_attach(handle, base, size);
      MPI_Aint address = 0;
      MPI_Get_address(base, &address);
      MPI_Allgather(&address, 1, MPI_AINT, origins_.data(), 1, MPI_AINT, world);
      unit_ = sizeof(int);
    }
    memory = {base, length};
  }
  int_window(const int_window&) = delete;
  ~int_window() {
    if (handle != MPI_WIN_NULL)
      MPI_Win_free(&handle);
  }

  /// The displacement of an int of `rank`.
  MPI_Aint at(int rank, MPI_Aint index) const { return origins_[rank] + index * unit_; }
  ints held() const { return {memory.begin(), memory.end()}; }

  MPI_Win handle = MPI_WIN_NULL;
  std::span<int> memory;

private:
  ints owned_;
  std::vector<MPI_Aint> origins_;
  MPI_Aint unit_ = 1;
};

/// Runs `body(window)` on 3 ranks, for each flavor that the transport has.
void for_each_flavor(std::size_t length, const std::function<void(int_window&)>& body) {
  on_ranks({3, shm_and_tcp}, [&](int) {
    const bool can_share = std::string{std::getenv("TUTTI_TRANSPORTS")} == "shm";
    for (const int flavor : {MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_ALLOCATE, MPI_WIN_FLAVOR_DYNAMIC,
                             MPI_WIN_FLAVOR_SHARED}) {
      SCOPED_TRACE(flavor);
      if (flavor == MPI_WIN_FLAVOR_SHARED && !can_share)
        continue;
      int_window window{flavor, length};
      body(window);
    }
  });
}

MPI_Group some_ranks(const ints& ranks) {
  MPI_Group all = MPI_GROUP_NULL;
  MPI_Group some = MPI_GROUP_NULL;
  MPI_Comm_group(world, &all);
  MPI_Group_incl(all, static_cast<int>(ranks.size()), ranks.data(), &some);
  MPI_Group_free(&all);
  return some;
}

void move_datatypes_between_fences(int_window& window) {
  const ring_position me;
  MPI_Datatype backwards = MPI_DATATYPE_NULL;
  MPI_Type_vector(3, 1, -2, MPI_INT, &backwards);
  MPI_Type_commit(&backwards);
  const ints given{me.own, 10, 20, 30, 40};
  MPI_Win_fence(MPI_MODE_NOPRECEDE, window.handle);
  MPI_Put(given.data(), 3, MPI_INT, me.next(), window.at(me.next(), 5), 1, backwards,
          window.handle);
  MPI_Put_c(&given[4], 1, backwards, me.next(), window.at(me.next(), 6), 4, MPI_INT, window.handle);
  MPI_Put(given.data(), 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, window.handle);
  MPI_Put(nullptr, 0, MPI_INT, me.next(), 0, 0, MPI_INT, window.handle);
  MPI_Win_fence(0, window.handle);
  EXPECT_THAT(window.held(), ElementsAre(0, 20, 0, 10, 0, me.previous(), 40, 20, me.previous(), 0));
  ints got(5, -1);
  MPI_Get(&got[4], 1, backwards, me.next(), window.at(me.next(), 6), 3, MPI_INT, window.handle);
  MPI_Get(&got[1], 1, MPI_INT, me.own, window.at(me.own, 3), 1, MPI_INT, window.handle);
  MPI_Win_fence(0, window.handle);
  EXPECT_THAT(got, ElementsAre(me.own, 10, 20, -1, 40));
  for (int rank = 0; rank < me.count; ++rank)
    MPI_Accumulate(&given[1], 3, MPI_INT, rank, window.at(rank, 4), 1, backwards, MPI_SUM,
                   window.handle);
  MPI_Type_free(&backwards);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, window.handle);
  EXPECT_THAT(window.held(),
              ElementsAre(90, 20, 60, 10, 30, me.previous(), 40, 20, me.previous(), 0));
}

void pass_values_round_by_post_and_start(int_window& window) {
  const ring_position me;
  MPI_Group from = some_ranks({me.previous()});
  MPI_Group to = some_ranks({me.next()});
  for (int round = 0; round < 20; ++round) {
    const int value = 100 * round + me.own;
    const int promise = round % 4 == 3 ? MPI_MODE_NOCHECK : 0;
    window.memory[0] = -1;
    MPI_Win_post(from, promise, window.handle);
    if (promise != 0)
      MPI_Barrier(world);
    MPI_Win_start(to, promise, window.handle);
    MPI_Put(&value, 1, MPI_INT, me.next(), window.at(me.next(), 0), 1, MPI_INT, window.handle);
    MPI_Win_complete(window.handle);
    if (round % 2 == 0)
      MPI_Win_wait(window.handle);
    for (int over = 1 - round % 2; over == 0;)
      MPI_Win_test(window.handle, &over);
    EXPECT_EQ(window.memory[0], 100 * round + me.previous());
  }
  MPI_Group_free(&from);
  MPI_Group_free(&to);
}

TEST(windows, fences_and_groups_delimit_accesses_with_datatypes) {
  for_each_flavor(10, [](int_window& window) {
    move_datatypes_between_fences(window);
    pass_values_round_by_post_and_start(window);
  });
}

TEST(windows, a_locked_put_after_fences_needs_nothing_of_its_target) {
  on_ranks({.ranks = 2, .variables = {{"TUTTI_BACKGROUND_PROGRESS", "false"}}}, [](int rank) {
    int_window window{MPI_WIN_FLAVOR_CREATE, 1};
    const auto put = [&](const int& value) {
      MPI_Put(&value, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, window.handle);
    };
    const std::array values{1, 2};
    MPI_Win_fence(0, window.handle);
    put(values[0]);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window.handle);
    EXPECT_EQ(window.held(), ints{1});
    MPI_Barrier(world);
    if (rank == 0) {
      MPI_Win_lock(MPI_LOCK_SHARED, 1, MPI_MODE_NOCHECK, window.handle);
      put(values[1]);
      MPI_Win_unlock(1, window.handle);
    }
    while (rank == 1 && std::atomic_ref{window.memory[0]}.load() != 2)
      std::this_thread::yield();
  });
}

// A writer changes two counters one after the other, so a lock that lets anybody in loses a count
// or shows them unequal.
TEST(windows, locks_keep_writers_apart_from_each_other_and_from_readers) {
  for_each_flavor(2, [](int_window& window) {
    constexpr int rounds = 30;
    const auto read_both = [&window] {
      std::array<int, 2> both{};
      for (const int i : {0, 1}) {
        MPI_Get(&both[i], 1, MPI_INT, 0, window.at(0, i), 1, MPI_INT, window.handle);
        MPI_Win_flush_local(0, window.handle);
        std::this_thread::yield();
      }
      EXPECT_EQ(both[0], both[1]);
      return both[0];
    };
    for (int round = 0; round < rounds; ++round) {
      MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window.handle);
      const int more = read_both() + 1;
      MPI_Put(&more, 1, MPI_INT, 0, window.at(0, 0), 1, MPI_INT, window.handle);
      MPI_Win_flush(0, window.handle);
      MPI_Put(&more, 1, MPI_INT, 0, window.at(0, 1), 1, MPI_INT, window.handle);
      MPI_Win_unlock(0, window.handle);
      MPI_Win_lock_all(0, window.handle);
      EXPECT_GE(read_both(), more);
      MPI_Win_unlock_all(window.handle);
    }
    MPI_Barrier(world);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window.handle);
    MPI_Barrier(world);
    EXPECT_EQ(read_both(), 3 * rounds);
    MPI_Win_unlock(0, window.handle);
  });
}

TEST(windows, atomic_accesses_lose_nothing_also_on_types_without_a_kernel) {
  struct pair {
    double value;
    int index;
  };
  for_each_flavor(16, [](int_window& window) {
    constexpr int rounds = 15;
    const ring_position me;
    const int one = 1;
    const long double half = 0.5L;
    ints tickets(3 * rounds);
    MPI_Win_lock_all(0, window.handle);
    for (int round = 0; round < rounds; ++round) {
      int ticket = -1;
      MPI_Fetch_and_op(&one, &ticket, MPI_INT, 1, window.at(1, 0), MPI_SUM, window.handle);
      MPI_Win_flush_local_all(window.handle);
      ++tickets.at(ticket);
      for (int seen = -1, guess = 0; seen != guess;) {
        const int next = (guess = seen) + 1;
        MPI_Compare_and_swap(&next, &guess, &seen, MPI_INT, 1, window.at(1, 1), window.handle);
        MPI_Win_flush(1, window.handle);
      }
      const std::array<pair, 2> bids{{{1.0 * round, me.own}, {1.0 * me.own, round}}};
      MPI_Accumulate(&half, 1, MPI_LONG_DOUBLE, 1, window.at(1, 4), 1, MPI_LONG_DOUBLE, MPI_SUM,
                     window.handle);
      MPI_Accumulate(bids.data(), 2, MPI_DOUBLE_INT, 1, window.at(1, 8), 2, MPI_DOUBLE_INT,
                     MPI_MAXLOC, window.handle);
      MPI_Win_flush_all(window.handle);
    }
    MPI_Allreduce(MPI_IN_PLACE, tickets.data(), 3 * rounds, MPI_INT, MPI_SUM, world);
    EXPECT_EQ(tickets, ints(3 * rounds, 1));
    ints counts(2);
    long double total = 0;
    std::array<pair, 2> best{};
    MPI_Get_accumulate(nullptr, 0, MPI_DATATYPE_NULL, counts.data(), 2, MPI_INT, 1, window.at(1, 0),
                       2, MPI_INT, MPI_NO_OP, window.handle);
    MPI_Fetch_and_op(nullptr, &total, MPI_LONG_DOUBLE, 1, window.at(1, 4), MPI_NO_OP,
                     window.handle);
    MPI_Get(best.data(), 2, MPI_DOUBLE_INT, 1, window.at(1, 8), 2, MPI_DOUBLE_INT, window.handle);
    MPI_Win_unlock_all(window.handle);
    EXPECT_EQ(counts, ints(2, 3 * rounds));
    EXPECT_EQ(total, 1.5L * rounds);
    EXPECT_EQ(std::tuple(best[0].value, best[0].index, best[1].value, best[1].index),
              std::tuple(rounds - 1.0, 0, 2.0, 0));
  });
}

TEST(windows, requests_and_flushes_end_large_accesses_and_long_epochs) {
  constexpr int length = 20'000;
  for_each_flavor(length, [](int_window& window) {
    const int to = ring_position{}.next();
    const MPI_Aint start = window.at(to, 0);
    ints given(length, 3);
    ints got(length);
    MPI_Request pending = MPI_REQUEST_NULL;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, to, MPI_MODE_NOCHECK, window.handle);
    MPI_Rput(given.data(), length, MPI_INT, to, start, length, MPI_INT, window.handle, &pending);
    MPI_Wait(&pending, MPI_STATUS_IGNORE);
    std::ranges::fill(given, 5);
    MPI_Win_flush(to, window.handle);
    MPI_Raccumulate(given.data(), length, MPI_INT, to, start, length, MPI_INT, MPI_PROD,
                    window.handle, &pending);
    MPI_Wait(&pending, MPI_STATUS_IGNORE);
    MPI_Rget_accumulate_c(given.data(), length, MPI_INT, got.data(), length, MPI_INT, to, start,
                          length, MPI_INT, MPI_REPLACE, window.handle, &pending);
    MPI_Wait(&pending, MPI_STATUS_IGNORE);
    EXPECT_TRUE(got == ints(length, 15));
    for (int i = 0; i < 1100; ++i)
      MPI_Accumulate(given.data(), 1, MPI_INT, to, start, 1, MPI_INT, MPI_SUM, window.handle);
    MPI_Win_flush(to, window.handle);
    MPI_Rget(got.data(), length, MPI_INT, to, start, length, MPI_INT, window.handle, &pending);
    MPI_Win_flush_local(to, window.handle);
    given[0] += 5 * 1100;
    EXPECT_TRUE(got == given);
    MPI_Wait(&pending, MPI_STATUS_IGNORE);
    MPI_Rget(got.data(), 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, window.handle, &pending);
    MPI_Wait(&pending, MPI_STATUS_IGNORE);
    MPI_Win_unlock(to, window.handle);
  });
}

TEST(windows, memory_that_is_shared_is_one_stretch_on_every_rank) {
  on_ranks({3}, [](int own) {
    int* base = nullptr;
    MPI_Win window = MPI_WIN_NULL;
    MPI_Win_allocate_shared(own * MPI_Aint{4}, 4, MPI_INFO_NULL, world, &base, &window);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    std::fill_n(base, own, own);
    MPI_Win_sync(window);
    MPI_Barrier(world);
    MPI_Win_sync(window);
    MPI_Aint size = 0;
    int unit = 0;
    int* first = nullptr;
    MPI_Win_shared_query(window, MPI_PROC_NULL, &size, &unit, &first);
    EXPECT_EQ(std::tuple(size, unit, base - first), std::tuple(4, 4, own / 2));
    EXPECT_THAT(ints(first, first + 3), ElementsAre(1, 2, 2));
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    for (const int flavor : {MPI_WIN_FLAVOR_ALLOCATE, MPI_WIN_FLAVOR_CREATE}) {
      const int_window other{flavor, 1};
      other.memory[0] = own + 7;
      MPI_Barrier(world);
      MPI_Win_shared_query(other.handle, 1, &size, &unit, &first);
      EXPECT_EQ(size != 0 ? *first : 0, flavor == MPI_WIN_FLAVOR_ALLOCATE || own == 1 ? 8 : 0);
    }
  });
}

TEST(windows, memory_that_cannot_be_had_fails_the_call_on_every_rank) {
  on_ranks({2, {"tcp"}}, [](int own) {
    return_errors();
    void* base = nullptr;
    MPI_Win window = MPI_WIN_NULL;
    EXPECT_EQ(MPI_Win_allocate_shared(8, 1, MPI_INFO_NULL, world, &base, &window),
              MPI_ERR_RMA_SHARED);
    EXPECT_EQ(MPI_Win_allocate(MPI_Aint{own} << 62, 1, MPI_INFO_NULL, world, &base, &window),
              MPI_ERR_NO_MEM);
    EXPECT_EQ(MPI_Win_create(&base, -1, 1, MPI_INFO_NULL, world, &window), MPI_ERR_SIZE);
    EXPECT_EQ(MPI_Win_create(&base, 8, 0, MPI_INFO_NULL, world, &window), MPI_ERR_DISP);
    EXPECT_EQ(window, MPI_WIN_NULL);
  });
}

TEST(windows, a_dynamic_one_has_what_is_attached_now) {
  on_ranks({2}, [](int) {
    const int_window window{MPI_WIN_FLAVOR_DYNAMIC, 4};
    const MPI_Win handle = window.handle;
    MPI_Win_set_errhandler(handle, MPI_ERRORS_RETURN);
    const int to = ring_position{}.next();
    const ints given{1, 2};
    const auto put_at = [&](int index) {
      MPI_Win_fence(0, handle);
      const int code =
          MPI_Put(given.data(), 2, MPI_INT, to, window.at(to, index), 2, MPI_INT, handle);
      EXPECT_EQ(MPI_Win_fence(0, handle), MPI_SUCCESS);
      return code;
    };
    EXPECT_EQ(put_at(0), MPI_SUCCESS);
    EXPECT_EQ(put_at(3), MPI_ERR_RMA_RANGE);
    EXPECT_EQ(MPI_Win_attach(handle, &window.memory[3], 4), MPI_ERR_RMA_ATTACH);
    EXPECT_EQ(MPI_Win_detach(handle, &window.memory[1]), MPI_ERR_BASE);
    EXPECT_EQ(MPI_Win_detach(handle, window.memory.data()), MPI_SUCCESS);
    EXPECT_EQ(put_at(2), MPI_ERR_RMA_RANGE);
    EXPECT_EQ(MPI_Win_attach(handle, &window.memory[2], 8), MPI_SUCCESS);
    EXPECT_EQ(put_at(0), MPI_ERR_RMA_RANGE);
    EXPECT_EQ(put_at(2), MPI_SUCCESS);
    EXPECT_THAT(window.held(), ElementsAre(1, 2, 1, 2));
  });
}

TEST(windows, an_access_may_reach_over_several_attached_regions) {
  on_ranks({2}, [](int own) {
    const int_window window{MPI_WIN_FLAVOR_DYNAMIC, 6};
    const int to = 1 - own;
    MPI_Win_set_errhandler(window.handle, MPI_ERRORS_RETURN);
    MPI_Win_detach(window.handle, window.memory.data());
    for (const auto [first, count] : {std::array{0, 1}, {1, 2}, {4, 2}})
      MPI_Win_attach(window.handle, &window.memory[first], count * MPI_Aint{4});
    const derived outer{MPI_Type_vector, 2, 2, -4, MPI_INT};
    const ints given{1, 2, 3, 4};
    ints before(4, -1);
    ints after(3, -1);
    MPI_Win_fence(0, window.handle);
    EXPECT_EQ(MPI_Put(given.data(), 4, MPI_INT, to, window.at(to, 2), 4, MPI_INT, window.handle),
              MPI_ERR_RMA_RANGE);
    EXPECT_EQ(MPI_Accumulate(given.data(), 1, MPI_INT64_T, to, window.at(to, 0), 1, MPI_INT64_T,
                             MPI_SUM, window.handle),
              MPI_ERR_RMA_RANGE);
    MPI_Put(given.data(), 4, MPI_INT, to, window.at(to, 4), 1, outer, window.handle);
    MPI_Win_fence(0, window.handle);
    MPI_Get_accumulate(given.data(), 4, MPI_INT, before.data(), 4, MPI_INT, to, window.at(to, 4), 1,
                       outer, MPI_SUM, window.handle);
    MPI_Win_fence(0, window.handle);
    MPI_Get(after.data(), 3, MPI_INT, to, window.at(to, 0), 3, MPI_INT, window.handle);
    MPI_Win_fence(0, window.handle);
    EXPECT_EQ(before, given);
    EXPECT_THAT(after, ElementsAre(6, 8, 0));
    EXPECT_THAT(window.held(), ElementsAre(6, 8, 0, 0, 2, 4));
  });
}

TEST(windows, an_empty_part_has_no_address_if_shared_memory_may_have_gaps) {
  on_ranks({2}, [](int own) {
    MPI_Info info = MPI_INFO_NULL;
    MPI_Info_create(&info);
    MPI_Info_set(info, "alloc_shared_noncontig", "true");
    void* base = nullptr;
    MPI_Win window = MPI_WIN_NULL;
    MPI_Win_allocate_shared(own, 1, info, world, &base, &window);
    MPI_Info_free(&info);
    for (const int rank : {0, 1}) {
      MPI_Aint size = -1;
      MPI_Aint unit = 0;
      MPI_Win_shared_query_c(window, rank, &size, &unit, &base);
      EXPECT_EQ(std::tuple(size, base != nullptr), std::tuple(rank, rank == 1));
    }
    MPI_Win_free(&window);
  });
}

TEST(windows, wrong_calls_are_errors_and_touch_nothing) {
  on_ranks({2}, [](int) {
    const int_window window{MPI_WIN_FLAVOR_ALLOCATE, 2};
    MPI_Win handle = window.handle;
    MPI_Win_set_errhandler(handle, MPI_ERRORS_RETURN);
    ints ones(3, 1);
    const auto put = [&](int rank, MPI_Aint at, int count, int target_count) {
      return MPI_Put(ones.data(), count, MPI_INT, rank, at, target_count, MPI_INT, handle);
    };
    for (const int code : {put(0, 0, 1, 1), MPI_Win_unlock(0, handle), MPI_Win_flush(0, handle),
                           MPI_Win_flush_all(handle), MPI_Win_unlock_all(handle),
                           MPI_Win_complete(handle), MPI_Win_wait(handle)})
      EXPECT_EQ(code, MPI_ERR_RMA_SYNC);
    EXPECT_EQ(MPI_Win_lock(0, 0, 0, handle), MPI_ERR_LOCKTYPE);
    EXPECT_EQ(MPI_Win_fence(MPI_MODE_NOCHECK, handle), MPI_ERR_ASSERT);
    EXPECT_EQ(MPI_Win_attach(handle, ones.data(), 4), MPI_ERR_RMA_FLAVOR);
    EXPECT_EQ(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, handle), MPI_SUCCESS);
    for (const int code : {put(1, 0, 1, 1), MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, handle),
                           MPI_Win_lock_all(0, handle), MPI_Win_start(MPI_GROUP_EMPTY, 0, handle),
                           MPI_Win_fence(0, handle), MPI_Win_free(&handle)})
      EXPECT_EQ(code, MPI_ERR_RMA_SYNC);
    EXPECT_EQ(put(2, 0, 1, 1), MPI_ERR_RANK);
    EXPECT_EQ(put(0, 1, 2, 2), MPI_ERR_RMA_RANGE);
    EXPECT_EQ(put(0, 0, 3, 3), MPI_ERR_RMA_RANGE);
    EXPECT_EQ(put(0, -1, 1, 1), MPI_ERR_DISP);
    EXPECT_EQ(put(0, 0, 2, 1), MPI_ERR_TRUNCATE);
    for (MPI_Op op : {MPI_NO_OP, MPI_MAXLOC, MPI_OP_NULL})
      EXPECT_EQ(MPI_Accumulate(ones.data(), 1, MPI_INT, 0, 0, 1, MPI_INT, op, handle), MPI_ERR_OP);
    EXPECT_EQ(MPI_Accumulate(ones.data(), 2, MPI_SHORT, 0, 0, 1, MPI_INT, MPI_SUM, handle),
              MPI_ERR_TYPE);
    EXPECT_EQ(MPI_Compare_and_swap(&ones[0], &ones[1], &ones[2], MPI_FLOAT, 0, 0, handle),
              MPI_ERR_TYPE);
    EXPECT_EQ(MPI_Win_unlock(0, handle), MPI_SUCCESS);
    MPI_Barrier(world);
    EXPECT_THAT(window.held(), ElementsAre(0, 0));
  });
}

TEST(windows, tells_its_attributes_group_and_hints) {
  on_ranks({2}, [](int) {
    int deleted = 0;
    int key = MPI_KEYVAL_INVALID;
    const auto count = [](MPI_Win, int, void* value, void*) {
      return ++*static_cast<int*>(value), 0;
    };
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count, &key, nullptr);
    std::optional<int_window> window{std::in_place, MPI_WIN_FLAVOR_CREATE, 3};
    const auto attribute = [&window](int which) {
      void* value = nullptr;
      int found = 0;
      MPI_Win_get_attr(window->handle, which, &value, &found);
      return value;
    };
    EXPECT_EQ(attribute(MPI_WIN_BASE), window->memory.data());
    EXPECT_EQ(*static_cast<MPI_Aint*>(attribute(MPI_WIN_SIZE)), 12);
    EXPECT_EQ(*static_cast<int*>(attribute(MPI_WIN_DISP_UNIT)), 4);
    EXPECT_EQ(*static_cast<int*>(attribute(MPI_WIN_CREATE_FLAVOR)), MPI_WIN_FLAVOR_CREATE);
    EXPECT_EQ(*static_cast<int*>(attribute(MPI_WIN_MODEL)), MPI_WIN_UNIFIED);
    MPI_Group group = MPI_GROUP_NULL;
    int found = -1;
    MPI_Win_get_group(window->handle, &group);
    MPI_Group_rank(group, &found);
    MPI_Group_free(&group);
    EXPECT_EQ(found, ring_position{}.own);
    MPI_Info info = MPI_INFO_NULL;
    MPI_Info_create(&info);
    MPI_Info_set(info, "no_locks", "true");
    MPI_Win_set_info(window->handle, info);
    MPI_Info_free(&info);
    MPI_Win_get_info(window->handle, &info);
    std::array<char, 8> text{};
    MPI_Info_get(info, "no_locks", 7, text.data(), &found);
    MPI_Info_free(&info);
    EXPECT_STREQ(text.data(), "true");
    MPI_Win_set_attr(window->handle, key, &deleted);
    MPI_Win_free_keyval(&key);
    window.reset();
    EXPECT_EQ(deleted, 1);
  });
}

TEST(windows, threads_lock_targets_of_their_own_at_once) {
  on_ranks({2, shm_and_tcp, MPI_THREAD_MULTIPLE}, [](int) {
    constexpr int rounds = 50;
    const int_window window{MPI_WIN_FLAVOR_CREATE, 1};
    const auto count_at = [&window](int rank) {
      for (int round = 0, value = 0; round < rounds; ++round) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window.handle);
        MPI_Get(&value, 1, MPI_INT, rank, 0, 1, MPI_INT, window.handle);
        MPI_Win_flush_local_all(window.handle);
        ++value;
        MPI_Put(&value, 1, MPI_INT, rank, 0, 1, MPI_INT, window.handle);
        MPI_Win_unlock(rank, window.handle);
      }
    };
    std::thread other{count_at, 0};
    count_at(1);
    other.join();
    MPI_Barrier(world);
    EXPECT_EQ(window.memory[0], 2 * rounds);
  });
}

TEST(windows, a_rank_that_dies_with_a_lock_leaves_nobody_waiting) {
  const auto body = [](int own) {
    int_window window{MPI_WIN_FLAVOR_CREATE, 1};
    return_errors();
    MPI_Win_set_errhandler(window.handle, MPI_ERRORS_RETURN);
    if (own == 2) {
      MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window.handle);
      for (const int rank : {0, 1})
        MPI_Ssend(nullptr, 0, MPI_INT, rank, 0, world);
      for (const int rank : {0, 1})
        MPI_Recv(nullptr, 0, MPI_INT, rank, 0, world, MPI_STATUS_IGNORE);
      ::raise(SIGKILL);
    }
    MPI_Recv(nullptr, 0, MPI_INT, 2, 0, world, MPI_STATUS_IGNORE);
    MPI_Send(nullptr, 0, MPI_INT, 2, 0, world);
    EXPECT_EQ(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window.handle), MPIX_ERR_PROC_FAILED);
    EXPECT_EQ(MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window.handle), MPI_SUCCESS);
    EXPECT_EQ(MPI_Win_unlock(1, window.handle), MPI_SUCCESS);
    const int other = 1 - own;
    MPI_Sendrecv_replace(nullptr, 0, MPI_INT, other, 0, other, 0, world, MPI_STATUS_IGNORE);
    EXPECT_EQ(MPI_Win_free(&window.handle), MPIX_ERR_PROC_FAILED);
    EXPECT_EQ(window.handle, MPI_WIN_NULL);
    if (!testing::Test::HasFailure())
      std::cout << "rank " << own << " went on" << std::endl;
  };
  const mpi_job plan{.ranks = 3, .on_failure = "continue"};
  if (in_rank())
    return as_rank(plan, body);
  for (const auto& transport : shm_and_tcp) {
    const auto job = launch_this_test(plan, transport);
    EXPECT_THAT(job.out, testing::AllOf(HasSubstr("rank 0 went on"), HasSubstr("rank 1 went on")));
  }
}

} // namespace
} // namespace tutti::test
