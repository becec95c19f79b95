#include "collectives/engine/user_reduction.hpp"

#include "actors/core/node_context.hpp"

namespace tutti::detail {

void user_reduction_task::start(const reduction& how) {
  thread_filter_ = how.users_function().thread_filter;
  if (thread_filter_ != nullptr)
    enqueue(node_);
  else
    node_.loop().call_later(*this);
}

bool user_reduction_task::cancel() {
  if (thread_filter_ != nullptr)
    return withdraw();
  callback& queued = *this;
  const bool was_queued = queued.is_linked();
  queued.unlink();
  return was_queued;
}

void user_reduction_task::call() noexcept {
  {
    const user_code scope{"a reducer"};
    compute_();
  }
  report_();
}

void user_reduction_task::run() noexcept {
  compute_();
  node_.threads().submit(
      {[](void* self) { static_cast<user_reduction_task*>(self)->report_(); }, this});
}

} // namespace tutti::detail
