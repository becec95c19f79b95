// The calls that open, close and describe files.

#include "apps/mpi/files/file.hpp"

#include "apps/mpi/base/info.hpp"
#include "apps/mpi/communicators/together.hpp"

#include <bit>
#include <filesystem>

#include <fcntl.h>

namespace tutti::detail::mpi {

namespace {

/// The flags that all ranks open the file with.
int access_flags(int mode) {
  const int access = mode & (MPI_MODE_RDONLY | MPI_MODE_RDWR | MPI_MODE_WRONLY);
  if (mode < 0 || mode >= 2 * MPI_MODE_WRONLY || std::popcount(static_cast<unsigned>(access)) != 1)
    fail(MPI_ERR_AMODE, "the mode must have one of MPI_MODE_RDONLY, _RDWR and _WRONLY");
  if (access == MPI_MODE_RDONLY && (mode & (MPI_MODE_CREATE | MPI_MODE_EXCL)) != 0)
    fail(MPI_ERR_AMODE, "MPI_MODE_RDONLY does not go with MPI_MODE_CREATE or _EXCL");
  if (access == MPI_MODE_RDWR && (mode & MPI_MODE_SEQUENTIAL) != 0)
    fail(MPI_ERR_AMODE, "MPI_MODE_RDWR does not go with MPI_MODE_SEQUENTIAL");
  return access == MPI_MODE_RDONLY ? O_RDONLY : access == MPI_MODE_RDWR ? O_RDWR : O_WRONLY;
}

/// What rank 0 tells the others, once it has opened the file and perhaps made it.
struct opening {
  window_key pointer;
  MPI_Offset position;
  std::int64_t mode;
};

opening open_first(file_object& file, const char* path) {
  const auto has = [&](int flag) { return (file.mode & flag) != 0; };
  const int creating = has(MPI_MODE_CREATE) ? O_CREAT | (has(MPI_MODE_EXCL) ? O_EXCL : 0) : 0;
  file.pointer_memory = must(window::allocate(running_node(), byte_count{sizeof(MPI_Count)}));
  file.disk.emplace(path, access_flags(file.mode) | creating);
  if (std::error_code why; has(MPI_MODE_DELETE_ON_CLOSE))
    file.doomed = std::filesystem::absolute(path, why);
  const MPI_Offset position = has(MPI_MODE_APPEND) ? file.disk->size() : 0;
  file.pointer_memory->as<MPI_Count>()[0] = position;
  return {file.pointer_memory->key(), position, file.mode};
}

/// Has rank 0 change the file's size, after all ranks' earlier accesses and before their later
/// ones.
void change_size(MPI_File handle, MPI_Offset size, void (posix_file::*change)(MPI_Offset) const) {
  file_object& file = file_of(handle);
  file.require(direction::writing);
  file.require_random_access();
  const communicator& ranks = file.ranks_when_idle();
  std::array limits{size, ~size};
  must(ranks.allreduce(limits, min).wait());
  if (limits[0] < 0)
    fail(MPI_ERR_ARG, "the size is {}", limits[0]);
  if (limits[0] != ~limits[1])
    fail(MPI_ERR_NOT_SAME, "the ranks give sizes from {} to {}", limits[0], ~limits[1]);
  on_all_or_none(ranks, [&] {
    if (ranks.rank() == 0)
      ((*file.disk).*change)(size);
  });
}

namespace calls {

void file_open(MPI_Comm comm, const char* path, int mode, MPI_Info info, MPI_File* into) {
  const comm_object& parent = intra_of(comm);
  pointee(into) = MPI_FILE_NULL;
  auto made = make<file_object>(must(parent.ranks.duplicate().wait()), mode);
  opening first{};
  on_all_or_none(made->ranks, [&] {
    check_info(info);
    access_flags(mode);
    pointee(path);
    if (parent.rank() == 0)
      first = open_first(*made, path);
  });
  must(made->ranks.broadcast(0, std::span{&first, 1}).wait());
  on_all_or_none(made->ranks, [&] {
    if (mode != first.mode)
      fail(MPI_ERR_NOT_SAME, "the mode for '{}' is not that of rank 0", path);
    if (!made->disk)
      made->disk.emplace(path, access_flags(mode));
  });
  made->handler = static_cast<error_owner*>(find_object(MPI_FILE_NULL))->current_handler();
  made->group = make<group_object>(parent.local_members(), parent.session);
  made->view = std::make_shared<file_view>(0, MPI_BYTE, MPI_BYTE, "native", true);
  made->own_pointer = first.position;
  made->common_pointer.emplace(first.pointer);
  return_handle(into, made);
}

// The file is closed even if a rank has gone.
void file_close(MPI_File* handle) {
  const auto file = take_handle<file_object>(handle, MPI_FILE_NULL);
  const communicator& ranks = file->ranks_when_idle();
  first_error attempt;
  attempt([&] {
    on_all_or_none(ranks, [&] {
      file->disk->close();
      if (file->split)
        file->split->finish(MPI_STATUS_IGNORE);
    });
  });
  if ((file->mode & MPI_MODE_DELETE_ON_CLOSE) != 0)
    attempt([&] {
      on_all_or_none(ranks, [&] {
        if (ranks.rank() == 0)
          posix_file::remove(file->doomed);
      });
    });
  try {
    attempt.report();
  } catch (const mpi_error& what) {
    throw owned_error{what, file};
  }
}

void file_delete(const char* path, MPI_Info info) {
  check_info(info);
  posix_file::remove(&pointee(path));
}

void file_sync(MPI_File handle) {
  file_object& file = file_of(handle);
  on_all_or_none(file.ranks_when_idle(), [&] { file.disk->sync(); });
}

void file_preallocate(MPI_File handle, MPI_Offset size) {
  change_size(handle, size, &posix_file::preallocate);
}

void file_set_size(MPI_File handle, MPI_Offset size) {
  change_size(handle, size, &posix_file::resize);
}

void file_get_size(MPI_File handle, MPI_Offset* size) {
  pointee(size) = file_of(handle).disk->size();
}

void file_get_amode(MPI_File handle, int* mode) {
  pointee(mode) = file_of(handle).mode;
}

void file_get_group(MPI_File handle, MPI_Group* into) {
  return_handle(into, file_of(handle).group);
}

// No hint changes what a file does.
void file_set_info(MPI_File handle, MPI_Info info) {
  file_of(handle);
  check_info(info);
}

void file_get_info(MPI_File handle, MPI_Info* into) {
  return_handle(into,
                make<info_object>(info_object::pairs{
                    {"filename", file_of(handle).disk->path().substr(0, MPI_MAX_INFO_VAL - 1)},
                    {"mpi_memory_alloc_kinds", "mpi,system"}}));
}

void file_set_atomicity(MPI_File handle, int flag) {
  file_object& file = file_of(handle);
  const communicator& ranks = file.ranks_when_idle();
  int wanting = flag != 0 ? 1 : 0;
  must(ranks.allreduce(std::span{&wanting, 1}, sum).wait());
  if (wanting % ranks.size() != 0)
    fail(MPI_ERR_NOT_SAME, "only {} of {} ranks ask for atomic mode", wanting, ranks.size());
  file.atomic = flag != 0;
}

void file_get_atomicity(MPI_File handle, int* flag) {
  pointee(flag) = file_of(handle).atomic;
}

} // namespace calls

} // namespace

void file_object::require(direction way) const {
  if (way == direction::writing && (mode & MPI_MODE_RDONLY) != 0)
    fail(MPI_ERR_READ_ONLY, "'{}' is open only for reading", disk->path());
  if (way == direction::reading && (mode & MPI_MODE_WRONLY) != 0)
    fail(MPI_ERR_ACCESS, "'{}' is open only for writing", disk->path());
}

void file_object::require_random_access() const {
  if ((mode & MPI_MODE_SEQUENTIAL) != 0)
    fail(MPI_ERR_UNSUPPORTED_OPERATION, "'{}' is open with MPI_MODE_SEQUENTIAL", disk->path());
}

} // namespace tutti::detail::mpi

#include "file.entries"
