#pragma once

// Actors that only exist to call a function.

#include "actors/caf/forwarding_actor.hpp"
#include "runtime/base/clock.hpp"

#include <functional>

namespace tutti::detail {

/// Calls `task` on the thread of the system's clock, unless the system ends first.
void run_after(caf::actor_system& system, duration delay, std::function<void()> task);

/// An actor that ignores its messages, and calls `task` when its last handle is dropped. As the
/// sender of a message, it tells when that has been consumed.
actor_ptr call_when_released(caf::actor_system& system, std::function<void()> task);

} // namespace tutti::detail
