#include "actors/caf/proxy_base.hpp"

#include <caf/actor_config.hpp>
#include <caf/make_actor.hpp>

namespace tutti::detail {

actor_ptr proxy_base::placeholder(caf::actor_system& system, const caf::node_id& node,
                                  caf::actor_id id) {
  caf::actor_config config;
  return caf::make_actor<proxy_base, actor_ptr>(id, node, &system, config);
}

bool proxy_base::watched() {
  return ctrl()->weak_refs > 1 ||
         exclusive_critical_section([this] { return attachables_head_ != nullptr; });
}

bool proxy_base::forward(caf::mailbox_element& element) {
  bounce_request(element.sender, element.mid, receiver_down());
  return false;
}

} // namespace tutti::detail
