#include "actors/caf/compat.hpp"
#include "actors/windows/window_link.hpp"

#include <tutti/detail/window_types.hpp>

#include <caf/actor.hpp>

namespace tutti::detail {

std::function<void(const put_notice&)> notices_for(const caf::actor& actor) {
  if (!actor)
    return {};
  return [to = caf::actor_cast<actor_ptr>(actor)](const put_notice& notice) {
    enqueue(to, nullptr, caf::make_message_id(), caf::make_message(notice));
  };
}

} // namespace tutti::detail
