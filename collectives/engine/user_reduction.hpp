#pragma once

#include "actors/core/application_task.hpp"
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

  void start(const reduction& how);

  /// Returns false if it is too late. The memory is then in use until the report comes.
  bool cancel();

private:
  void call() noexcept override;
  bool may_run_here() const override { return thread_filter_(); }
  void run() noexcept override;

  node_context& node_;
  std::function<void()> compute_;
  std::function<void()> report_;
  bool (*thread_filter_)() = nullptr;
};

} // namespace tutti::detail
