#pragma once

#include "runtime/base/clock.hpp"

#include <tutti/error.hpp>

#include <caf/fwd.hpp>

namespace tutti::detail {

/// An actor system for a node that was given none. Releasing the last reference waits for its
/// actors to exit. After `timeout` the system is leaked instead, with a line on standard error.
result<std::shared_ptr<caf::actor_system>> start_own_system(duration timeout);

/// The same with the default `stop_timeout`, for tests. It must succeed.
std::shared_ptr<caf::actor_system> make_actor_system();

} // namespace tutti::detail
