#pragma once

// A forked child has a copy of each node, but none of its threads, and the sockets and the shared
// memory of that copy are the parent's. So the child must neither hold nor use them.

#include "runtime/base/intrusive.hpp"

#include <functional>

namespace tutti::detail {

/// From now on a forked child closes every `unique_fd` that it has inherited. A node calls this as
/// it starts, so a program without one, such as the `tutti` command, keeps its descriptors.
void close_descriptors_in_forks();

/// Makes forked children close a descriptor that Tutti does not own too, for as long as its number
/// stands for the same file.
void close_in_forks(int borrowed);

/// Rises by one in each forked child, once a node has started. An object that was made under
/// another generation belongs to a parent.
unsigned fork_generation();

/// Runs an action in each forked child, before `fork` returns there. It must not lock or allocate.
class fork_handler : public list_member {
public:
  explicit fork_handler(std::function<void()> in_child);
  fork_handler(const fork_handler&) = delete;
  fork_handler& operator=(const fork_handler&) = delete;
  ~fork_handler();

  void operator()() const { in_child_(); }

private:
  std::function<void()> in_child_;
};

} // namespace tutti::detail
