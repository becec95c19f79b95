#pragma once

#include <vector>

#include <sys/types.h>

// Under Yama's `ptrace_scope=1`, Ubuntu's default, a process's memory is open only to its
// ancestors, and to one process of its choice with all that process's descendants.

namespace tutti::detail {

/// Finds the nearest common ancestor of the processes that are added.
class common_ancestor {
public:
  /// Takes a process with its ancestors, nearest first. Returns the common ancestor so far, or 0 if
  /// there is none.
  pid_t add(const std::vector<pid_t>& lineage);

private:
  bool empty_ = true;
  /// The root and its ancestors.
  std::vector<pid_t> candidates_;
};

/// Tells Yama to let `peer` copy to and from this process's memory, along with the peers of earlier
/// calls. Any thread may call it.
void open_memory_to(pid_t peer);

} // namespace tutti::detail
