#pragma once

#include "actors/caf/compat.hpp"
#include "actors/caf/flow_watch.hpp"

#include <caf/actor_config.hpp>
#include <caf/actor_proxy.hpp>
#include <caf/make_actor.hpp>

namespace tutti::detail {

/// The base of proxies, which hides how CAF's versions differ. An object of just this class is a
/// placeholder for an actor that has exited or cannot be reached.
class proxy_base : public caf::actor_proxy {
public:
  using actor_proxy::actor_proxy;

  /// Call `signal_exit` on the result before users see it.
  static actor_ptr placeholder(caf::actor_system& system, const caf::node_id& node,
                               caf::actor_id id) {
    caf::actor_config config;
    return caf::make_actor<proxy_base, actor_ptr>(id, node, &system, config);
  }

  static proxy_base& of(const actor_ptr& handle) {
    return static_cast<proxy_base&>(*handle->get());
  }

  /// Fires the monitors and links, now and later.
  void signal_exit(caf::error reason) { cleanup(std::move(reason), nullptr); }

  /// Whether there is a monitor, a link or an address, which would have to hear of its end.
  bool watched() {
    return ctrl()->weak_refs > 1 ||
           exclusive_critical_section([this] { return attachables_head_ != nullptr; });
  }

  using actor_proxy::enqueue;
  enqueue_result enqueue(caf::mailbox_element_ptr element, caf_context*) final {
    watch_outgoing(*this, std::as_const(*element).content());
    return static_cast<enqueue_result>(take(std::move(element)));
  }

  /// Whether `try_send` may send now.
  virtual bool has_room() const { return true; }

  const char* name() const final { return "tutti.proxy"; }

protected:
  virtual bool take(caf::mailbox_element_ptr element) { return forward(*element); }

  /// Returns whether the message is on its way.
  virtual bool forward(caf::mailbox_element& element) {
    bounce_request(element.sender, element.mid, receiver_down());
    return false;
  }

private:
  // CAF's proxy registry calls this when it is cleared, but the courier decides when a proxy ends.
  void kill_proxy(caf_context*, caf::error) final {}

#if TUTTI_CAF_1
  void force_close_mailbox() final {}
#endif
};

} // namespace tutti::detail
