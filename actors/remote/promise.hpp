#pragma once

#include <tutti/detail/promise.hpp>

#include <caf/fwd.hpp>

#include <functional>

namespace tutti::detail {

/// Has `end` succeed once `holds()`, which is tried on a timer, ever more rarely.
void poll_until(caf::actor_system& system, const promise& end, const std::function<bool()>& holds);

} // namespace tutti::detail
