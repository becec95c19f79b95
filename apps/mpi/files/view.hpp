#pragma once

#include "apps/mpi/files/posix_file.hpp"
#include "apps/mpi/files/representation.hpp"

#include <tutti/pack.hpp>

namespace tutti::detail::mpi {

/// Which bytes of a file a rank sees: those of its filetype, laid end to end from a displacement
/// on. A *position* counts the bytes that it sees, and an *offset* those of the file. It never
/// changes, so any thread may use it.
class file_view {
public:
  file_view(MPI_Offset start, MPI_Datatype elementary, MPI_Datatype tile, const char* stored_as,
            bool writable);

  /// Fails unless that many bytes from `position` on have a place in the file.
  void check(MPI_Count position, MPI_Count size) const;

  MPI_Offset offset_of(MPI_Count position) const;

  /// Whether it has no gaps, so that each access is one run.
  bool is_dense() const { return runs_.size() == 1 && tile_extent_ == tile_size_; }

  /// Whether those bytes lie in the file in their order, and each only once.
  bool ascends(MPI_Count position, MPI_Count size) const;

  /// How many of those bytes, which must ascend, lie before `offset`.
  MPI_Count count_before(MPI_Count position, MPI_Count size, MPI_Offset offset) const;

  /// The position of the first etype that lies wholly beyond a file of that size.
  MPI_Count position_of_end(MPI_Offset file_size) const;

  /// About how many runs those bytes make.
  MPI_Count count_runs(MPI_Count position, MPI_Count size) const;

  /// Calls `visit(file_run)` for those bytes in their order, for as long as that returns true.
  void for_each_run(MPI_Count position, MPI_Count size, auto visit) const {
    if (size == 0)
      return;
    file_run joined{offset_of(position), is_dense() ? size : 0};
    MPI_Offset tile = origin_ + position / tile_size_ * tile_extent_;
    std::size_t index = run_at(position);
    MPI_Count skipped = position % tile_size_ - starts_[index];
    for (size -= joined.length; size != 0; skipped = 0) {
      const MPI_Offset offset = tile + static_cast<MPI_Offset>(runs_[index].offset) + skipped;
      const auto length = std::min(static_cast<MPI_Count>(runs_[index].length) - skipped, size);
      if (offset != joined.end() && !visit(std::exchange(joined, {offset, 0})))
        return;
      joined.length += length;
      size -= length;
      if (++index == runs_.size()) {
        index = 0;
        tile += tile_extent_;
      }
    }
    visit(joined);
  }

  const MPI_Offset displacement;
  const ref<type_object> etype;
  const ref<type_object> filetype;
  const representation& stored;
  /// The size of an etype in the file, in which MPI counts positions.
  const MPI_Count unit;

private:
  std::size_t run_at(MPI_Count position) const;

  /// The runs of one tile. In the first, their offsets count from `origin_`.
  std::vector<byte_run> runs_;
  /// The position of each run within its tile.
  std::vector<MPI_Count> starts_;
  MPI_Offset origin_ = 0;
  MPI_Count tile_size_ = 0;
  MPI_Count tile_extent_ = 0;
  /// From a tile's lowest byte to the end of its highest.
  MPI_Count tile_width_ = 0;
  bool runs_overlap_ = false;
};

} // namespace tutti::detail::mpi
