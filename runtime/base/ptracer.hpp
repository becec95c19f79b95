#pragma once

#include "runtime/base/procfs.hpp"

#include <algorithm>
#include <mutex>
#include <utility>
#include <vector>

#include <sys/prctl.h>
#include <sys/types.h>
#include <unistd.h>

// Under Yama's `ptrace_scope=1`, Ubuntu's default, a process's memory is open only to its
// ancestors, and to one process of its choice with all that process's descendants.

namespace tutti::detail {

/// Finds the nearest common ancestor of the processes that are added.
class common_ancestor {
public:
  /// Takes a process with its ancestors, nearest first. Returns the common ancestor so far, or 0 if
  /// there is none.
  pid_t add(const std::vector<pid_t>& lineage) {
    if (std::exchange(empty_, false))
      candidates_ = lineage;
    else
      candidates_.erase(candidates_.begin(), std::ranges::find_first_of(candidates_, lineage));
    return candidates_.empty() ? 0 : candidates_.front();
  }

private:
  bool empty_ = true;
  /// The root and its ancestors.
  std::vector<pid_t> candidates_;
};

/// Tells Yama to let `peer` copy to and from this process's memory, along with the peers of earlier
/// calls. Any thread may call it.
inline void open_memory_to(pid_t peer) {
  struct ptracer_state {
    std::mutex mutex;
    pid_t owner = 0;
    common_ancestor root;
  };
  // The kernel keeps one ptracer for the process, whatever the number of its nodes. This state is
  // never destroyed, since a node may still run while the program exits.
  static auto& current = *new ptracer_state;
  const pid_t self = ::getpid();
  if (peer == self)
    return;
  const auto lineage = procfs::lineage(peer);
  // A peer that has just ended, or a lack of descriptors, must not open our memory to more
  // processes.
  if (lineage.empty())
    return;
  const std::lock_guard lock{current.mutex};
  if (std::exchange(current.owner, self) != self)
    current.root = {};
  // Processes that were put into a container from outside have no ancestor that we can name.
  const pid_t root = current.root.add(lineage);
  // The call fails where there is no Yama, and then it is not needed.
  ::prctl(PR_SET_PTRACER, root != 0 ? static_cast<unsigned long>(root) : PR_SET_PTRACER_ANY, 0UL,
          0UL, 0UL);
}

} // namespace tutti::detail
