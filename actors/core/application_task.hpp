#pragma once

#include "runtime/base/intrusive.hpp"

#include <atomic>

namespace tutti::detail {

class node_context;

/// Users' code that only certain threads of the application may run, as MPI demands. Such a thread
/// runs it when it next waits for or tests any request, without the progress lock.
class application_task : public list_member {
public:
  /// Whether any task of this process waits for a thread.
  static bool any_queued() { return any_queued_.load(std::memory_order_relaxed); }

  /// Runs those that this thread may. Returns false if it had to leave one.
  static bool run_queued();

protected:
  ~application_task() = default;

  /// Also wakes those who wait on any poller of `node`.
  void enqueue(node_context& node);

  /// Returns false if it is not queued, as when it has begun to run.
  bool withdraw();

private:
  virtual bool may_run_here() const = 0;
  virtual void run() noexcept = 0;

  static inline constinit std::atomic<bool> any_queued_{false};
};

} // namespace tutti::detail
