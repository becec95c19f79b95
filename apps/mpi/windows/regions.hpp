#pragma once

// The memory of a dynamic window. Each attached region is a window of Tutti's. An origin asks the
// owner which one has an address, and remembers the answer until that key is withdrawn.

#include "apps/mpi/core/datatype.hpp"
#include "apps/mpi/windows/signals.hpp"

#include <tutti/window.hpp>

#include <map>
#include <set>

namespace tutti::detail::mpi {

/// What an owner answers. Its key names no window if no region has the address.
struct region_answer {
  MPI_Count base = 0;
  window_key key;
};

/// The regions that this process has attached. Any thread may use it.
class own_regions {
public:
  /// Answers the notices that come to `control`, as long as that lasts.
  static std::shared_ptr<own_regions> serve(const communicator& ranks, const window& control);

  void attach(byte_span memory);

  /// Both return when no access can touch the memory any more.
  void detach(const void* base);
  void detach_all();

private:
  region_answer find(MPI_Count address) const;

  mutable std::mutex guard_;
  std::map<MPI_Count, window> by_base_;
  std::multiset<MPI_Count> empty_ones_;
};

/// The regions of one rank that this process has used. Any thread may use it.
class known_regions {
public:
  struct region {
    MPI_Count end() const { return base + static_cast<MPI_Count>(view.key().size().value()); }

    MPI_Count base;
    remote_window view;
  };

  /// The one that has the byte at `address`. Fails if there is none.
  region find(const communicator& ranks, int owner, const remote_window& control,
              MPI_Count address);

private:
  const region* remembered(MPI_Count address);
  void forget_detached();

  std::mutex guard_;
  std::map<MPI_Count, region> by_base_;
  std::size_t next_sweep_ = 0;
};

} // namespace tutti::detail::mpi
