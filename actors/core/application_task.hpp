#pragma once

#include "runtime/base/intrusive.hpp"
#include "runtime/progress/wait_loop.hpp"

#include <atomic>

namespace tutti::detail {

class node_context;

/// Users' code that only certain threads of the application may run, as MPI demands. Such a thread
/// runs it when it next waits for or tests any request, without the progress lock.
class application_task : public list_member {
public:
  /// Whether any task of this process waits for a thread.
  static bool any_queued() { return any_queued_.load(std::memory_order_relaxed); }

  /// Runs the queued tasks that this thread may run. Returns false if it had to leave one.
  static bool run_queued();

  /// Does that unless the caller is inside a callback.
  static void run_if_allowed() {
    if (any_queued() && !driver::in_any_callback()) [[unlikely]]
      run_queued();
  }

  /// Drives a poller until `done`, and runs tasks meanwhile. Returns false only in a forked child,
  /// where nothing ever ends.
  [[gnu::always_inline]] static bool wait_until(driver& threads, auto done) {
    threads.wait_until([done] { return done() || any_queued(); });
    return done() || wait_slow(threads, done);
  }

  /// The same with the loop inlined, for the waits of every message.
  [[gnu::always_inline]] static bool wait_inline(driver& threads, auto done) {
    threads.wait_inline([done] { return done() || any_queued(); });
    return done() || wait_slow(threads, decltype(done){done});
  }

protected:
  ~application_task() = default;

  /// Queues the task, and wakes the threads that wait on any poller of `node`.
  void enqueue(node_context& node);

  /// Returns false if it is not queued, as when it has begun to run.
  bool withdraw();

private:
  static bool wait_slow(driver& threads, driver::condition done);

  virtual bool may_run_here() const = 0;
  virtual void run() noexcept = 0;

  static inline constinit std::atomic<bool> any_queued_{false};
};

} // namespace tutti::detail
