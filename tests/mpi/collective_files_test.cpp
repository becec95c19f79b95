#include "files.hpp"

#include <random>

using namespace tutti::test;

namespace {

/// How many system calls all ranks make to write while `act` runs.
long writes_during(auto act) {
  const auto so_far = [] {
    std::ifstream counters{"/proc/self/io"};
    for (std::string word; counters >> word && word != "syscw:";) {
    }
    long count = 0;
    counters >> count;
    return count;
  };
  long made = -so_far();
  act();
  made += so_far();
  MPI_Allreduce(MPI_IN_PLACE, &made, 1, MPI_LONG, MPI_SUM, world);
  return made;
}

TEST(collective_files, gather_small_pieces_into_few_writes) {
  on_ranks({4, shm_and_tcp}, [](int rank) {
    constexpr int count = 400'000;
    const test_file file;
    file.view(MPI_Offset{4} * rank, MPI_INT, derived{MPI_Type_create_resized, MPI_INT, 0, 16});
    ints values(count);
    for (int i = 0; i < count; ++i)
      values[i] = 4 * i + rank;
    const long writes = writes_during(
        [&] { MPI_File_write_all(file, values.data(), count, MPI_INT, MPI_STATUS_IGNORE); });
    EXPECT_TRUE(writes > 0 && writes < count / 100) << writes;
    EXPECT_TRUE(file.contents() == counting(4 * count));
  });
}

TEST(collective_files, agree_with_a_model_on_random_views_and_leave_the_holes_alone) {
  on_ranks({3}, [](int rank) {
    const test_file file;
    const derived spaced{MPI_Type_create_resized, MPI_INT, 0, 8};
    std::mt19937 random{7};
    ints model;
    for (int round = 0; round < 24; ++round) {
      // Each block belongs to one rank or to none. The last may reach beyond the file's end.
      const int longest = 1 << random() % 14;
      const bool gaps = random() % 2 == 0;
      ints lengths;
      ints starts;
      ints values;
      for (int block = 0, at = 0; block < 300; ++block) {
        const auto length = static_cast<int>(random() % longest);
        const auto owner = static_cast<int>(random() % 4);
        if (owner != 3 && length != 0) {
          model.resize(std::max<std::size_t>(model.size(), at + length));
          std::iota(&model[at], &model[at] + length, round << 24 | at);
        }
        if (owner == rank) {
          lengths.push_back(length);
          starts.push_back(at);
          for (int i = 0; i < length; ++i)
            values.insert(values.end(), gaps ? 2 : 1, model[at + i]);
        }
        at += length;
      }
      const int count = std::reduce(lengths.begin(), lengths.end());
      file.view(0, MPI_INT,
                derived{MPI_Type_indexed, static_cast<int>(lengths.size()), lengths.data(),
                        starts.data(), MPI_INT});
      const MPI_Datatype type = gaps ? *spaced : MPI_INT;
      MPI_Request writing;
      MPI_File_iwrite_all(file, values.data(), count, type, &writing);
      EXPECT_EQ(MPI_Wait(&writing, MPI_STATUS_IGNORE), MPI_SUCCESS);
      EXPECT_TRUE(file.contents() == model) << "round " << round;
      for (const auto read : {MPI_File_read_at_all, MPI_File_read_at}) {
        ints got(values.size(), -1);
        read(file, 0, got.data(), count, type, MPI_STATUS_IGNORE);
        for (std::size_t i = 0; gaps && i < got.size(); i += 2)
          got[i + 1] = got[i + 1] == -1 ? got[i] : -2;
        EXPECT_TRUE(got == values) << "round " << round;
      }
    }
  });
}

TEST(collective_files, stop_at_the_end_of_the_file_and_skip_what_nobody_touches) {
  on_ranks({2}, [](int rank) {
    const test_file file;
    constexpr MPI_Aint apart = 1L << 30;
    file.view(MPI_Offset{4} * rank, MPI_INT, derived{MPI_Type_create_resized, MPI_INT, 0, apart});
    MPI_File_write_all(file, counting(20, rank).data(), 20 - rank, MPI_INT, MPI_STATUS_IGNORE);
    ints got(30, -1);
    MPI_Status status;
    MPI_File_read_at_all_begin(file, 0, got.data(), 30, MPI_INT);
    MPI_File_read_at_all_end(file, got.data(), &status);
    EXPECT_EQ(count_in(status, MPI_INT), 20 - rank);
    ints expected = counting(20 - rank, rank);
    expected.resize(30, -1);
    EXPECT_EQ(got, expected);
  });
}

TEST(collective_files, let_all_ranks_read_the_same_bytes) {
  on_ranks({6}, [](int rank) {
    constexpr int count = 1 << 19;
    const test_file file;
    MPI_File_write_all(file, counting(count).data(), rank == 0 ? count : 0, MPI_INT,
                       MPI_STATUS_IGNORE);
    const derived all_but_last{MPI_Type_contiguous, 63, MPI_INT};
    file.view(0, MPI_INT, derived{MPI_Type_create_resized, *all_but_last, 0, 256});
    ints expected = counting(count);
    std::erase_if(expected, [](int value) { return value % 64 == 63; });
    ints got(expected.size());
    MPI_File_read_all_c(file, got.data(), std::ssize(got), MPI_INT, MPI_STATUS_IGNORE);
    EXPECT_TRUE(got == expected);
  });
}

TEST(collective_files, go_on_while_a_rank_waits_for_something_else) {
  on_ranks({2}, [](int rank) {
    const test_file file;
    file.view(MPI_Offset{4} * rank, MPI_INT, derived{MPI_Type_create_resized, MPI_INT, 0, 8});
    const ints values(100, rank);
    MPI_Request writing;
    MPI_File_iwrite_all(file, values.data(), 100, MPI_INT, &writing);
    if (rank == 0)
      MPI_Recv(nullptr, 0, MPI_INT, 1, 0, world, MPI_STATUS_IGNORE);
    MPI_Wait(&writing, MPI_STATUS_IGNORE);
    if (rank == 1)
      MPI_Send(nullptr, 0, MPI_INT, 0, 0, world);
    EXPECT_EQ(std::ranges::count(file.contents(), 1), 100);
  });
}

} // namespace
