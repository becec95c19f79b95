#pragma once

#include "apps/mpi/communicators/group.hpp"
#include "apps/mpi/files/view.hpp"
#include "apps/mpi/requests/background.hpp"

#include <tutti/window.hpp>

namespace tutti::detail::mpi {

/// The position that all ranks of a file share: a word in a window of rank 0, whose program need
/// not call MPI for others to use it.
class shared_pointer {
public:
  explicit shared_pointer(window_key where) : word_(running_node(), where) {}

  // These two return the position as it was.
  MPI_Count advance(MPI_Count by) const { return must(word_.fetch_and_op(0, by, sum).wait()); }
  MPI_Count move_to(MPI_Count to) const { return must(word_.fetch_and_op(0, to, replace).wait()); }

  MPI_Count position() const { return advance(0); }

private:
  remote_window word_;
};

/// The object behind an `MPI_File`.
struct file_object final : error_owner {
  static constexpr object_kind own_kind = object_kind::file;
  using handle_type = MPI_File;

  file_object(communicator own, int its_mode)
      : error_owner(own_kind), mode(its_mode), ranks(std::move(own)) {}

  /// Returns `ranks` for a blocking collective, once the nonblocking ones before it have ended.
  const communicator& ranks_in_turn() {
    collectives.drain();
    return ranks;
  }

  /// The same, once all of this rank's accesses have ended.
  const communicator& ranks_when_idle() {
    independents.drain();
    return ranks_in_turn();
  }

  /// Fails if the mode forbids it.
  void require(direction way) const;
  void require_random_access() const;

  const int mode;
  /// A duplicate of the communicator that the file was opened on.
  const communicator ranks;
  const registration<const communicator> registered{ranks};
  ref<group_object> group;
  std::optional<posix_file> disk;
  /// On rank 0, the absolute path if the file is to be deleted when it is closed.
  std::string doomed;
  bool atomic = false;

  std::shared_ptr<const file_view> view;
  bool all_views_dense = true;
  std::atomic<MPI_Count> own_pointer{0};
  std::optional<window> pointer_memory;
  std::optional<shared_pointer> common_pointer;

  /// From the beginning of a split collective to its end.
  std::optional<background_operation> split;
  // There are two, since an independent access must not wait for other ranks. They come last, so
  // that their work ends before the rest is destroyed.
  work_queue collectives;
  work_queue independents;
};

inline file_object& file_of(MPI_File handle) {
  return object_of<file_object>(handle);
}

} // namespace tutti::detail::mpi
