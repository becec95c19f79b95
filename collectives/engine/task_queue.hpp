#pragma once

#include "collectives/algorithms/schedule.hpp"
#include "runtime/base/branch_hints.hpp"

#include <boost/container/small_vector.hpp>

namespace tutti::detail {

/// The tasks of one run of a schedule, in the order in which they become ready. A run that has
/// finished leaves nothing to reset, so the next begins in a few instructions.
class task_queue {
public:
  using task_id = schedule::task_id;

  void begin(const schedule& plan) {
    tasks_ = plan.tasks.data();
    unfinished_ = plan.tasks.size();
    if (rarely(ready_.size() < unfinished_))
      grow();
    next_ = end_ = ready_.data();
    for (const task_id root : plan.roots)
      push(root);
  }

  const schedule::task& operator[](task_id id) const { return tasks_[id]; }

  bool has_ready() const { return next_ != end_; }
  task_id front() const { return *next_; }
  void pop() { ++next_; }

  void finish(task_id id) {
    --unfinished_;
    for (const task_id next : tasks_[id].successors) {
      if (++met_[next] == tasks_[next].dependencies) {
        met_[next] = 0;
        push(next);
      }
    }
  }

  bool all_finished() const { return unfinished_ == 0; }

  /// No task's ID is as large.
  std::size_t capacity() const { return ready_.size(); }

private:
  void push(task_id id) { *end_++ = id; }

  [[gnu::noinline]] void grow() {
    ready_.resize(unfinished_);
    met_.resize(unfinished_);
  }

  const schedule::task* tasks_ = nullptr;
  std::size_t unfinished_ = 0;
  task_id* next_ = nullptr;
  task_id* end_ = nullptr;
  boost::container::small_vector<task_id, 4> ready_;
  /// How many of each task's dependencies have finished, while some have not.
  boost::container::small_vector<std::uint32_t, 4> met_;
};

} // namespace tutti::detail
