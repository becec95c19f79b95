#pragma once

#include "ranks.hpp"

#include <fstream>

namespace tutti::test {

/// A file in a folder of its own, which all ranks open together.
class test_file {
public:
  explicit test_file(int mode = MPI_MODE_CREATE | MPI_MODE_RDWR) {
    std::string folder = testing::TempDir() + "tutti-files.XXXXXX";
    if (rank_in(world) == 0) {
      EXPECT_NE(::mkdtemp(folder.data()), nullptr);
    }
    MPI_Bcast(folder.data(), static_cast<int>(folder.size()), MPI_CHAR, 0, world);
    path = folder + "/data";
    reopen(mode);
  }
  test_file(const test_file&) = delete;
  ~test_file() {
    EXPECT_EQ(MPI_File_close(&handle), MPI_SUCCESS);
    if (rank_in(world) == 0)
      std::filesystem::remove_all(std::filesystem::path{path}.parent_path());
  }

  operator MPI_File() const { return handle; }

  void reopen(int mode) {
    if (handle != MPI_FILE_NULL)
      MPI_File_close(&handle);
    EXPECT_EQ(MPI_File_open(world, path.c_str(), mode, MPI_INFO_NULL, &handle), MPI_SUCCESS);
  }

  void view(MPI_Offset displacement, MPI_Datatype etype, MPI_Datatype filetype,
            const char* stored_as = "native") const {
    ASSERT_EQ(MPI_File_set_view(handle, displacement, etype, filetype, stored_as, MPI_INFO_NULL),
              MPI_SUCCESS);
  }

  /// What the file holds once all ranks have called this, read without MPI.
  template <class T = int>
  std::vector<T> contents() const {
    MPI_Barrier(world);
    std::vector<T> all(std::filesystem::file_size(path) / sizeof(T));
    std::ifstream{path, std::ios::binary}.read(
        reinterpret_cast<char*>(all.data()), static_cast<std::streamsize>(all.size() * sizeof(T)));
    MPI_Barrier(world);
    return all;
  }

  std::string path;
  MPI_File handle = MPI_FILE_NULL;
};

} // namespace tutti::test
