#pragma once

#include "actors/caf/forwarding_actor.hpp"
#include "actors/cluster/common/cluster_context.hpp"

#include <fmt/core.h>

namespace tutti::detail {

/// Follows a supervisor's child. Its messages wait here while it is being restarted. Any thread may
/// use it.
class supervised_handle final : public forwarding_actor {
public:
  supervised_handle(caf::actor_config& config, std::shared_ptr<cluster_context> context,
                    std::size_t max_waiting)
      : forwarding_actor(config), context_(std::move(context)), max_waiting_(max_waiting) {}

  static supervised_handle& of(const actor_ptr& handle) {
    return static_cast<supervised_handle&>(*handle->get());
  }

  /// Null has the messages wait.
  void lead_to(actor_ptr child) {
    const std::lock_guard lock{mutex_};
    child_.swap(child);
    if (child_ && !has_exited(*child_->get()))
      for (auto& each : std::exchange(waiting_, {}))
        detail::enqueue(child_, std::move(each));
  }

  /// The child will not come back.
  void end(const caf::error& reason) {
    std::unique_lock lock{mutex_};
    ended_ = true;
    const actor_ptr last = std::exchange(child_, nullptr);
    const auto lost = std::exchange(waiting_, {});
    lock.unlock();
    for (const auto& each : lost)
      context_->refuse(*each, {errc::actor_exited, operation, "it is not restarted"});
    signal_exit(reason);
  }

private:
  static constexpr const char* operation = "send to a supervised actor";

  bool take(caf::mailbox_element_ptr element) override {
    std::unique_lock lock{mutex_};
    if (const actor_ptr child = child_; child && !has_exited(*child->get())) {
      lock.unlock();
      detail::enqueue(child, std::move(element));
      return true;
    }
    if (!ended_ && waiting_.size() < max_waiting_) {
      waiting_.push_back(std::move(element));
      return true;
    }
    const bool ended = ended_;
    lock.unlock();
    if (ended)
      bounce_request(element->sender, element->mid, receiver_down());
    else
      context_->refuse(
          *element,
          {errc::overflow, operation,
           fmt::format("max_waiting ({}) messages wait for its restart already", max_waiting_)});
    return false;
  }

  bool has_room() const override {
    const std::lock_guard lock{mutex_};
    if (child_ && !has_exited(*child_->get()))
      return detail::has_room(child_->get());
    return waiting_.size() < max_waiting_;
  }

  const std::shared_ptr<cluster_context> context_;
  const std::size_t max_waiting_;
  mutable std::mutex mutex_;
  actor_ptr child_;
  std::vector<caf::mailbox_element_ptr> waiting_;
  bool ended_ = false;
};

} // namespace tutti::detail
