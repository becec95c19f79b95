#include "actors/core/application_task.hpp"

#include "actors/core/node_context.hpp"

#include <algorithm>

namespace tutti::detail {

namespace {

struct task_queue {
  /// Never destroyed, since a node may still run while the program exits.
  static task_queue& of_process() {
    static auto& only = *new task_queue;
    return only;
  }

  std::mutex mutex;
  linked_list<application_task> tasks;
};

} // namespace

void application_task::enqueue(node_context& node) {
  auto& queue = task_queue::of_process();
  {
    const std::lock_guard lock{queue.mutex};
    queue.tasks.push_back(*this);
    any_queued_ = true;
  }
  // An empty command makes a poller check the conditions of its waiting threads.
  for (const node_context* each : node.pollers())
    if (each != &node)
      each->threads().submit({[](void*) {}, nullptr});
}

bool application_task::withdraw() {
  auto& queue = task_queue::of_process();
  const std::lock_guard lock{queue.mutex};
  const bool was_queued = is_linked();
  unlink();
  any_queued_ = !queue.tasks.empty();
  return was_queued;
}

bool application_task::run_queued() {
  auto& queue = task_queue::of_process();
  for (;;) {
    std::unique_lock lock{queue.mutex};
    const auto found = std::ranges::find_if(queue.tasks, &application_task::may_run_here);
    if (found == queue.tasks.end())
      return queue.tasks.empty();
    application_task& next = *found;
    next.unlink();
    any_queued_ = !queue.tasks.empty();
    lock.unlock();
    next.run();
  }
}

[[gnu::noinline]] bool application_task::wait_slow(driver& threads, driver::condition done) {
  while (!done()) {
    if (threads.is_inherited())
      return false;
    if (!driver::in_any_callback() && run_queued())
      threads.wait_until([done] { return done() || any_queued(); });
    else
      threads.wait_until(done);
  }
  return true;
}

} // namespace tutti::detail
