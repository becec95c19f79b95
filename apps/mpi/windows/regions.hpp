#pragma once

// The memory of a dynamic window. Each attached region is a window of Tutti's. An origin asks the
// target which region has an address, and caches the answer until that region's key is withdrawn.

#include "apps/mpi/datatypes/buffer.hpp"
#include "apps/mpi/windows/signals.hpp"

#include <tutti/window.hpp>

#include <map>
#include <set>

namespace tutti::detail::mpi {

/// A target's answer on which region has an address. Its key names no window if none has.
struct region_answer {
  MPI_Count base = 0;
  window_key key;
};

/// The regions that this process has attached. Any thread may use it.
class attached_regions {
public:
  /// Answers the notices that come to `control`, as long as that lasts.
  static std::shared_ptr<attached_regions> serve(const communicator& ranks, const window& control);

  void attach(byte_span memory);

  /// Both return when no access can touch the memory any more.
  void detach(const void* base);
  void detach_all();

private:
  region_answer find(MPI_Count address) const;

  mutable std::mutex mutex_;
  std::map<MPI_Count, window> by_base_;
  std::multiset<MPI_Count> empty_ones_;
};

/// The regions of one rank that this process has used. Any thread may use it.
class region_cache {
public:
  struct region {
    MPI_Count end() const { return base + static_cast<MPI_Count>(view.key().size().value()); }

    MPI_Count base;
    remote_window view;
  };

  /// The region that has the byte at `address`. Fails if there is none.
  region find(const communicator& ranks, int owner, const remote_window& control,
              MPI_Count address);

private:
  const region* cached(MPI_Count address);
  void forget_detached();

  std::mutex mutex_;
  std::map<MPI_Count, region> by_base_;
  std::size_t next_sweep_ = 0;
};

} // namespace tutti::detail::mpi
