#pragma once

#include "actors/core/application_task.hpp"
#include "actors/core/node_context.hpp"
#include "runtime/progress/poller.hpp"

#include <tutti/reducer.hpp>

namespace tutti::detail {

/// Runs a user's reducer for a stage, one reduction at a time. It does so outside the stage's
/// handlers, since those may run inside any caller's call, and must not wait for users' code.
class user_reduction_task final : callback, application_task {
public:
  /// `compute` runs without the progress lock, so it may touch only the memory of the fragment.
  /// `report` has the progress lock, and posts to the stage.
  user_reduction_task(node_context& node, std::function<void()> compute,
                      std::function<void()> report)
      : node_(node), compute_(std::move(compute)), report_(std::move(report)) {}
  ~user_reduction_task() override { cancel(); }

  void start(const reduction& how) {
    thread_filter_ = how.users_function().thread_filter;
    if (thread_filter_ != nullptr)
      enqueue(node_);
    else
      node_.loop().call_later(*this);
  }

  /// Returns false if it is too late. The memory is then in use until the report comes.
  bool cancel() {
    if (thread_filter_ != nullptr)
      return withdraw();
    callback& queued = *this;
    const bool was_queued = queued.is_linked();
    queued.unlink();
    return was_queued;
  }

private:
  void call() noexcept override {
    {
      const user_code scope{"a reducer"};
      compute_();
    }
    report_();
  }

  bool may_run_here() const override { return thread_filter_(); }

  void run() noexcept override {
    compute_();
    node_.threads().submit(
        {[](void* self) { static_cast<user_reduction_task*>(self)->report_(); }, this});
  }

  node_context& node_;
  std::function<void()> compute_;
  std::function<void()> report_;
  bool (*thread_filter_)() = nullptr;
};

} // namespace tutti::detail
