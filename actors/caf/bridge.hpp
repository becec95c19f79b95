#pragma once

#include "actors/core/pinned_actor.hpp"

// All that the library asks of CAF besides `pinned_actor`. Only this folder includes CAF.

namespace tutti::detail {

bool was_prepared(const caf::actor_system& system);

/// A null actor for a null handle.
caf::actor unwrap(const actor_handle& handle);

} // namespace tutti::detail
