#pragma once

#include <caf/config.hpp>
#include <caf/fwd.hpp>

// `CAF_VERSION` will not do: it is lower in 1.1 than in 0.17.
#if defined(CAF_VERSION_MAJOR) && CAF_VERSION_MAJOR >= 1
#define TUTTI_CAF_1 1
#else
#define TUTTI_CAF_1 0
#endif

namespace tutti::detail {

/// CAF's type for what schedules an actor, and the result of an actor's `enqueue`.
#if TUTTI_CAF_1
using caf_context = caf::scheduler;
using enqueue_result = bool;
#else
using caf_context = caf::execution_unit;
using enqueue_result = void;
#endif

} // namespace tutti::detail
