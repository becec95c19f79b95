#include "apps/mpi/files/transfer.hpp"

namespace tutti::detail::mpi {

namespace {

/// Reads runs that are close together with one system call, gaps and all. Writes cannot do that,
/// since another rank may be writing in the gaps.
class sieve {
public:
  sieve(const posix_file& file, byte_span into) : file_(file), into_(into) {}

  /// Returns false at the end of the file.
  bool add(file_run next) {
    const bool joins = !waiting_.empty() && next.offset >= waiting_.back().end() &&
                       next.offset - waiting_.back().end() <= widest_gap &&
                       next.end() - waiting_.front().offset <= widest_read;
    if (!joins && !read_waiting())
      return false;
    waiting_.push_back(next);
    return true;
  }

  /// Returns how much has been read in all.
  MPI_Count finish() {
    read_waiting();
    return done_;
  }

private:
  static constexpr MPI_Count widest_gap = 4 << 10;
  static constexpr MPI_Count widest_read = 256 << 10;

  bool read_waiting() {
    if (waiting_.empty())
      return true;
    const file_run all{waiting_.front().offset, waiting_.back().end() - waiting_.front().offset};
    MPI_Count got = 0;
    if (waiting_.size() == 1) {
      got = file_.read(all.offset, into_.subspan(done_, all.length));
      done_ += got;
    } else {
      scratch_.resize(all.length);
      got = file_.read(all.offset, scratch_);
      for (const auto [offset, length] : waiting_) {
        const auto there = std::clamp<MPI_Count>(all.offset + got - offset, 0, length);
        std::memcpy(into_.data() + done_, scratch_.data() + (offset - all.offset), there);
        done_ += there;
      }
    }
    waiting_.clear();
    return got == all.length;
  }

  const posix_file& file_;
  byte_span into_;
  MPI_Count done_ = 0;
  std::vector<file_run> waiting_;
  std::vector<std::byte> scratch_;
};

MPI_Count move_bytes(const posix_file& file, const transfer& what, MPI_Count skipped,
                     byte_span bytes) {
  const MPI_Count size = std::ssize(bytes);
  if (what.way == direction::reading) {
    sieve reader{file, bytes};
    what.view->for_each_run(what.position + skipped, size,
                            [&](file_run run) { return reader.add(run); });
    return reader.finish();
  }
  what.view->for_each_run(what.position + skipped, size, [&](file_run run) {
    file.write(run.offset, std::exchange(bytes, bytes.subspan(run.length)).first(run.length));
    return true;
  });
  return size;
}

} // namespace

MPI_Count transfer_alone(const posix_file& file, const transfer& what, MPI_Count skipped,
                         MPI_Count size) {
  if (!what.data.shape)
    return move_bytes(file, what, skipped, what.data.bytes.subspan(skipped, size));
  constexpr MPI_Count largest_stage = 4 << 20;
  std::vector<std::byte> stage(std::min(size, largest_stage));
  for (MPI_Count done = 0; done < size; done += largest_stage) {
    const auto part = byte_span{stage}.first(std::min(size - done, largest_stage));
    if (what.way == direction::writing)
      what.data.pack_into(part, skipped + done);
    const MPI_Count moved = move_bytes(file, what, skipped + done, part);
    if (what.way == direction::reading)
      what.data.unpack_from(part.first(moved), skipped + done);
    if (moved < std::ssize(part))
      return done + moved;
  }
  return size;
}

MPI_Count transfer_atomically(const posix_file& file, const transfer& what) {
  if (what.size() == 0)
    return 0;
  file_run range{};
  if (what.view->ascends(what.position, what.size())) {
    range.offset = what.view->offset_of(what.position);
    range.length = what.view->offset_of(what.position + what.size() - 1) + 1 - range.offset;
  }
  const posix_file::range_lock lock{file, what.way, range};
  return transfer_alone(file, what, 0, what.size());
}

} // namespace tutti::detail::mpi
