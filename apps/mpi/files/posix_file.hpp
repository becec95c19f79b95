#pragma once

#include "apps/mpi/datatypes/buffer.hpp"

#include <string>

namespace tutti::detail::mpi {

enum class direction : bool { reading, writing };

/// Consecutive bytes of a file.
struct file_run {
  MPI_Offset offset;
  MPI_Count length;

  MPI_Offset end() const { return offset + length; }
};

/// An open file. A call that fails throws the error class for its cause, with the path. Any thread
/// may use it.
class posix_file {
public:
  posix_file(std::string path, int flags);
  posix_file(const posix_file&) = delete;
  ~posix_file();

  const std::string& path() const { return path_; }

  /// Returns how much it has read, which is less than asked only at the end of the file.
  MPI_Count read(MPI_Offset offset, byte_span into) const;
  void write(MPI_Offset offset, std::span<const std::byte> data) const;

  MPI_Offset size() const;
  void resize(MPI_Offset size) const;
  void preallocate(MPI_Offset size) const;
  void sync() const;

  /// Some file systems report a failed write only here.
  void close();

  static void remove(const std::string& path);

  /// Keeps other processes' writes, and for a write their reads too, out of a run. A length of 0
  /// reaches to the end.
  class range_lock {
  public:
    range_lock(const posix_file& file, direction way, file_run range);
    range_lock(const range_lock&) = delete;
    ~range_lock();

  private:
    int set(short type) const;

    /// The kernel's lock belongs to the descriptor, which threads share.
    std::scoped_lock<std::mutex> among_threads_;
    int descriptor_;
    file_run range_;
  };

private:
  std::string path_;
  int descriptor_;
  mutable std::mutex locking_;
};

} // namespace tutti::detail::mpi
