#pragma once

#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>

namespace tutti::detail {

/// The jobs that wait for a worker. Any thread may use it.
class job_queue {
public:
  /// Never null. Only the host of the pool knows what it is.
  using job = void*;

  std::size_t size() const { return size_.load(); }
  bool empty() const { return size() == 0; }

  void push(job added, bool at_front = false) {
    const std::lock_guard lock{mutex_};
    at_front ? jobs_.push_front(added) : jobs_.push_back(added);
    size_ = jobs_.size();
  }

  /// Null if there is none.
  job pop() {
    if (empty())
      return nullptr;
    const std::lock_guard lock{mutex_};
    if (jobs_.empty())
      return nullptr;
    const job first = jobs_.front();
    jobs_.pop_front();
    size_.store(jobs_.size(), std::memory_order_relaxed);
    return first;
  }

  /// Appends up to `most` of the first jobs to `other`.
  void move_to(job_queue& other, std::size_t most) {
    if (empty())
      return;
    const std::scoped_lock both{mutex_, other.mutex_};
    const auto end = jobs_.begin() + static_cast<std::ptrdiff_t>(std::min(most, jobs_.size()));
    other.jobs_.insert(other.jobs_.end(), jobs_.begin(), end);
    jobs_.erase(jobs_.begin(), end);
    size_ = jobs_.size();
    other.size_ = other.jobs_.size();
  }

private:
  std::mutex mutex_;
  std::deque<job> jobs_;
  std::atomic<std::size_t> size_{0};
};

} // namespace tutti::detail
