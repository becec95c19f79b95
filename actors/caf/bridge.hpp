#pragma once

#include "actors/core/pinned_actor.hpp"

#include <tutti/detail/request_base.hpp>

// All that the library asks of CAF besides `pinned_actor`. Only this folder includes CAF.

namespace tutti::detail {

bool was_prepared(const caf::actor_system& system);

/// Makes `self` expect a response, which runs `next` with `ended` in its context. It must be
/// `self` that calls. Any thread may call what is returned, once, to send that response.
std::function<void()> expect_response(caf::scheduled_actor& self,
                                      std::unique_ptr<continuation> next, request_base ended);

} // namespace tutti::detail
