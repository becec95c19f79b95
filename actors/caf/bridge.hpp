#pragma once

#include "actors/core/pinned_actor.hpp"

// What code that does not include CAF's headers needs to ask of CAF.

namespace tutti::detail {

/// Whether `tutti::prepare` was called on the configuration of `system`.
bool was_prepared(const caf::actor_system& system);

/// A null actor for a null handle.
caf::actor unwrap(const actor_handle& handle);

} // namespace tutti::detail
