#pragma once

#include <tutti/detail/caf_version.hpp>

#include <caf/actor_config.hpp>
#include <caf/mailbox_element.hpp>

#include <memory>
#include <utility>

namespace tutti::detail {

/// Names the class behind CAF 1's `actor_from_state`.
#if TUTTI_CAF_1
template <class State>
auto stateful_class(caf::actor_from_state_t<State>) {
  return std::type_identity<
      caf::stateful_actor<State, typename caf::actor_from_state_t<State>::base_type>>{};
}
#else
template <class Function>
  requires false
void stateful_class(Function);
#endif

/// The actor `Impl`, but scheduled on `poller` instead of CAF's workers.
template <class Impl>
class pinned_to_poller final : public Impl {
public:
  template <class... Args>
  pinned_to_poller(caf::actor_config& config, std::shared_ptr<caf_context> poller, Args&&... args)
      : Impl(config, std::forward<Args>(args)...), poller_(std::move(poller)) {}

  using Impl::enqueue;

  enqueue_result enqueue(caf::mailbox_element_ptr message, caf_context*) override {
    return Impl::enqueue(std::move(message), poller_.get());
  }

  void launch(caf_context*, bool lazy, bool hide) override {
    Impl::launch(poller_.get(), lazy, hide);
  }

private:
  std::shared_ptr<caf_context> poller_;
};

} // namespace tutti::detail
