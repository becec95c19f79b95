#pragma once

#include "actors/caf/compat.hpp"

#include <caf/actor_proxy.hpp>

namespace tutti::detail {

/// What a handle points to when its actor is not here. This class alone stands for an actor that
/// is out of reach.
class proxy_base : public caf::actor_proxy {
public:
  using actor_proxy::actor_proxy;

  /// Bury it before users see it.
  static actor_ptr stand_in(caf::actor_system& system, const caf::node_id& node, caf::actor_id id);

  static proxy_base& of(const actor_ptr& handle) {
    return static_cast<proxy_base&>(*handle->get());
  }

  /// Fires the monitors and links, now and later.
  void bury(caf::error reason) { cleanup(std::move(reason), nullptr); }

  /// Whether there is a monitor, a link or an address, which would have to hear of its end.
  bool watched();

  using actor_proxy::enqueue;
  enqueue_result enqueue(caf::mailbox_element_ptr element, caf_context*) final {
    return static_cast<enqueue_result>(forward(*element));
  }

  const char* name() const final { return "tutti.proxy"; }

protected:
  /// Returns whether the message is on its way.
  virtual bool forward(caf::mailbox_element& element);

private:
  // CAF's proxy registry calls this as it lets go, but it has only borrowed the proxy from us.
  void kill_proxy(caf_context*, caf::error) final {}

#if TUTTI_CAF_1
  void force_close_mailbox() final {}
#endif
};

} // namespace tutti::detail
