#pragma once

// Moves data between a rank's memory and its view of a file. These calls block.

#include "apps/mpi/files/view.hpp"

#include <tutti/communicator.hpp>

namespace tutti::detail::mpi {

/// One rank's read or write, of data that is in the file's representation.
struct transfer {
  MPI_Count size() const { return static_cast<MPI_Count>(data.size()); }

  direction way;
  std::shared_ptr<const file_view> view;
  MPI_Count position = 0;
  buffer data;
};

/// Moves `size` bytes of the data, after the first `skipped`. Returns how many it has moved, which
/// is fewer only for a read that meets the end of the file.
MPI_Count transfer_alone(const posix_file& file, const transfer& what, MPI_Count skipped,
                         MPI_Count size);

/// Moves all the data, as if no other rank's atomic transfer ran meanwhile.
MPI_Count transfer_atomically(const posix_file& file, const transfer& what);

/// Moves all the data. All `ranks` call it, and gather small pieces into large ones. `all_dense`
/// says that no rank's view has gaps.
MPI_Count transfer_together(const communicator& ranks, const posix_file& file, const transfer& what,
                            bool all_dense);

} // namespace tutti::detail::mpi
