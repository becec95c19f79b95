#pragma once

#include <tutti/buffers.hpp>

#include <caf/actor_cast.hpp>
#include <caf/actor_control_block.hpp>

#include <set>
#include <string>

namespace tutti::detail {

/// CAF's signature of each message that a typed actor takes. Empty for a dynamically typed one.
using actor_interface = std::set<std::string>;

/// Where a look-up or a spawn stores its result, as the user's type of handle.
struct actor_slot {
  template <class Handle, class System>
  static actor_slot make(const System& system) {
    return {system.template message_types<Handle>(), std::make_unique<holder_of<Handle>>(Handle{}),
            [](holder& kept, caf::strong_actor_ptr&& found) {
              static_cast<holder_of<Handle>&>(kept).value =
                  caf::actor_cast<Handle>(std::move(found));
            }};
  }

  actor_interface wanted;
  std::unique_ptr<holder> handle;
  void (*fill)(holder& kept, caf::strong_actor_ptr&& found) = nullptr;
};

} // namespace tutti::detail
