#pragma once

#include "runtime/base/clock.hpp"

#include <tutti/error.hpp>

namespace caf {
class actor_system;
} // namespace caf

namespace tutti::detail {

/// An actor system for a node that was given none. Whoever lets go of it last waits for the actors
/// in it, but no longer than `patience`: then it is left as it is, with a line on standard error.
result<std::shared_ptr<caf::actor_system>> start_own_system(duration patience);

/// The same with the default `stop_timeout`, for tests. It must succeed.
std::shared_ptr<caf::actor_system> make_actor_system();

} // namespace tutti::detail
