#include "files.hpp"
#include "support/lowered_limit.hpp"

#include <thread>

using namespace tutti::test;

namespace {

TEST(files, are_read_and_written_at_offsets_and_at_the_own_pointer) {
  on_ranks({2}, [](int rank) {
    const test_file file;
    file.view(4, MPI_INT, MPI_INT);
    MPI_Status status;
    MPI_File_write_at(file, MPI_Offset{3} * rank, counting(3, 10 * rank).data(), 3, MPI_INT,
                      &status);
    EXPECT_EQ(count_in(status, MPI_INT), 3);
    EXPECT_THAT(file.contents(), ElementsAre(0, 0, 1, 2, 10, 11, 12));
    MPI_File_seek(file, -2, MPI_SEEK_END);
    ints got(4, -1);
    MPI_Request reading;
    MPI_File_iread(file, got.data(), 4, MPI_INT, &reading);
    MPI_Wait(&reading, &status);
    EXPECT_EQ(count_in(status, MPI_INT), 2);
    EXPECT_THAT(got, ElementsAre(11, 12, -1, -1));
    MPI_Offset at = 0;
    MPI_File_get_byte_offset(file, 2, &at);
    EXPECT_EQ(at, 12);
    MPI_File_set_size(file, 8);
    MPI_File_preallocate(file, 12);
    EXPECT_THAT(file.contents(), ElementsAre(0, 0, 0));
  });
}

TEST(files, share_a_pointer_although_rank_0_calls_nothing) {
  on_ranks({3, shm_and_tcp}, [](int rank) {
    test_file file;
    file.view(0, MPI_INT, MPI_INT);
    MPI_File_write_ordered(file, ints(rank, rank).data(), rank, MPI_INT, MPI_STATUS_IGNORE);
    EXPECT_THAT(file.contents(), ElementsAre(1, 2, 2));
    for (int i = 0; i < 100 && rank != 0; ++i)
      MPI_File_write_shared(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    while (std::filesystem::file_size(file.path) < 203 * sizeof(int))
      std::this_thread::yield();
    EXPECT_EQ(std::ranges::count(file.contents(), 2), 102);
    file.reopen(MPI_MODE_WRONLY | MPI_MODE_APPEND | MPI_MODE_SEQUENTIAL);
    file.view(MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT);
    MPI_File_write_ordered_begin(file, &rank, 1, MPI_INT);
    MPI_File_write_ordered_end(file, &rank, MPI_STATUS_IGNORE);
    const ints all = file.contents();
    EXPECT_THAT(std::span{all}.subspan(203), ElementsAre(0, 1, 2));
  });
}

TEST(files, in_atomic_mode_never_show_half_of_a_write) {
  on_ranks({3}, [](int rank) {
    constexpr int count = 200;
    const test_file file;
    file.view(0, MPI_INT, derived{MPI_Type_create_resized, MPI_INT, 0, 8});
    MPI_File_set_atomicity(file, 1);
    for (int round = 0; round < 100; ++round) {
      ints values(count, round * 3 + rank);
      MPI_File_write_at(file, 0, values.data(), count, MPI_INT, MPI_STATUS_IGNORE);
      MPI_File_read_at(file, 0, values.data(), count, MPI_INT, MPI_STATUS_IGNORE);
      EXPECT_THAT(values, testing::Each(values[0]));
    }
  });
}

TEST(files, in_external32_have_its_sizes_and_its_order_of_bytes) {
  on_ranks({2}, [](int rank) {
    const test_file file;
    const derived every_other{MPI_Type_vector, 2, 1, 2, MPI_LONG};
    file.view(MPI_Offset{4} * rank, MPI_LONG, every_other, "external32");
    MPI_Aint extent = 0;
    MPI_File_get_type_extent(file, every_other, &extent);
    EXPECT_EQ(extent, 12);
    const std::array<long, 2> values{0x0102 + rank, -2};
    MPI_File_write_all(file, values.data(), 2, MPI_LONG, MPI_STATUS_IGNORE);
    EXPECT_THAT(file.contents<signed char>(),
                ElementsAre(0, 0, 1, 2, 0, 0, 1, 3, -1, -1, -1, -2, -1, -1, -1, -2));
    std::array<long, 2> got{};
    MPI_File_read_at(file, 0, got.data(), 2, MPI_LONG, MPI_STATUS_IGNORE);
    EXPECT_EQ(got, values);
  });
}

TEST(files, use_a_representation_of_the_program) {
  on_ranks({1}, [](int) {
    const auto load = [](void* memory, MPI_Datatype, int count, void* stored, MPI_Offset, void*) {
      std::copy_n(static_cast<unsigned char*>(stored), count, static_cast<int*>(memory));
      return int{MPI_SUCCESS};
    };
    const auto store = [](void* memory, MPI_Datatype, int count, void* stored, MPI_Offset, void*) {
      std::copy_n(static_cast<int*>(memory), count, static_cast<unsigned char*>(stored));
      return int{MPI_SUCCESS};
    };
    const auto extent = [](MPI_Datatype, MPI_Aint* into, void*) {
      *into = 1;
      return int{MPI_SUCCESS};
    };
    ASSERT_EQ(MPI_Register_datarep("narrow", load, store, extent, nullptr), MPI_SUCCESS);
    EXPECT_EQ(MPI_Register_datarep("narrow", load, store, extent, nullptr), MPI_ERR_DUP_DATAREP);
    const test_file file;
    file.view(0, MPI_INT, MPI_INT, "narrow");
    MPI_File_write(file, counting(3, 7).data(), 3, MPI_INT, MPI_STATUS_IGNORE);
    EXPECT_THAT(file.contents<char>(), ElementsAre(7, 8, 9));
    ints got(3);
    MPI_File_read_at(file, 1, got.data(), 3, MPI_INT, MPI_STATUS_IGNORE);
    EXPECT_THAT(got, ElementsAre(8, 9, 0));
  });
}

TEST(files, return_their_errors_with_the_path_and_the_cause_on_all_ranks) {
  on_ranks({2}, [](int rank) {
    test_file file;
    const auto open = [](const std::string& path, int mode) {
      MPI_File opened;
      return MPI_File_open(world, path.c_str(), mode, MPI_INFO_NULL, &opened);
    };
    EXPECT_EQ(open(file.path + (rank == 1 ? "-lost" : ""), MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE);
    EXPECT_THAT(text_of(MPI_ERR_NO_SUCH_FILE), HasSubstr(file.path + "-lost': No such file"));
    EXPECT_EQ(open(file.path, MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR),
              MPI_ERR_FILE_EXISTS);
    EXPECT_EQ(open(file.path, MPI_MODE_RDONLY | MPI_MODE_CREATE), MPI_ERR_AMODE);
    EXPECT_EQ(open(file.path, rank == 0 ? MPI_MODE_RDONLY : MPI_MODE_RDWR), MPI_ERR_NOT_SAME);
    EXPECT_EQ(open(testing::TempDir(), MPI_MODE_RDONLY), MPI_ERR_BAD_FILE);
    EXPECT_EQ(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "odd", MPI_INFO_NULL),
              MPI_ERR_UNSUPPORTED_DATAREP);
    for (const ints& starts : {ints{-2, 2}, ints{2, 0}, ints{0, 1}}) {
      const derived unfit{MPI_Type_create_indexed_block, 2, 2, starts.data(), MPI_INT};
      EXPECT_EQ(MPI_File_set_view(file, 0, MPI_INT, unfit, "native", MPI_INFO_NULL), MPI_ERR_IO);
    }
    EXPECT_EQ(MPI_File_write_at_all(file, -rank, &rank, 1, MPI_INT, MPI_STATUS_IGNORE),
              rank == 0 ? MPI_SUCCESS : MPI_ERR_ARG);
    file.reopen(MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE);
    EXPECT_EQ(MPI_File_write(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_ERR_READ_ONLY);
    file.reopen(MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR);
  });
}

TEST(files, report_a_full_disk_in_every_form_and_to_each_rank_whose_data_is_lost) {
  on_ranks({3}, [](int rank) {
    MPI_File full;
    ASSERT_EQ(MPI_File_open(world, "/dev/full", MPI_MODE_WRONLY, MPI_INFO_NULL, &full),
              MPI_SUCCESS);
    const derived spaced{MPI_Type_create_resized, MPI_INT, 0, 12};
    MPI_File_set_view(full, MPI_Offset{4} * rank, MPI_INT, spaced, "native", MPI_INFO_NULL);
    const ints data(100);
    MPI_Status status;
    EXPECT_EQ(MPI_File_write(full, data.data(), 100, MPI_INT, &status), MPI_ERR_NO_SPACE);
    EXPECT_EQ(count_in(status, MPI_INT), 0);
    EXPECT_EQ(MPI_File_write_all(full, data.data(), 100, MPI_INT, &status), MPI_ERR_NO_SPACE);
    EXPECT_THAT(text_of(MPI_ERR_NO_SPACE), HasSubstr("'/dev/full': No space left"));
    MPI_Request writing;
    MPI_File_iwrite_all(full, data.data(), 100, MPI_INT, &writing);
    EXPECT_EQ(MPI_Wait(&writing, &status), MPI_ERR_NO_SPACE);
    MPI_File_close(&full);
  });
}

TEST(files, report_a_short_write) {
  on_ranks({1}, [](int) {
    const test_file file;
    std::signal(SIGXFSZ, SIG_IGN);
    const lowered_limit limit{RLIMIT_FSIZE, 1 << 20};
    EXPECT_EQ(MPI_File_write_at(file, (1 << 20) - 4, ints(2).data(), 2, MPI_INT, MPI_STATUS_IGNORE),
              MPI_ERR_IO);
    EXPECT_EQ(std::filesystem::file_size(file.path), 1U << 20);
  });
}

TEST(files, fail_their_collectives_and_still_close_after_a_death) {
  on_ranks_but_one_that_is_killed(3, [](int rank) {
    MPI_File sink;
    MPI_File_open(world, "/dev/null", MPI_MODE_WRONLY, MPI_INFO_NULL, &sink);
    int flag = 1;
    MPI_Comm_agree(world, &flag);
    if (rank == 1)
      std::raise(SIGKILL);
    EXPECT_EQ(MPI_File_write_ordered(sink, &rank, 1, MPI_INT, MPI_STATUS_IGNORE),
              MPI_ERR_PROC_FAILED);
    EXPECT_EQ(MPI_File_write(sink, &rank, 1, MPI_INT, MPI_STATUS_IGNORE), MPI_SUCCESS);
    EXPECT_EQ(MPI_File_close(&sink), MPI_ERR_PROC_FAILED);
    EXPECT_EQ(sink, MPI_FILE_NULL);
  });
}

} // namespace
