#pragma once

// Puts a `worker_pool` and a `clock_loop` in the place of CAF's default scheduler and clock.

#include <caf/fwd.hpp>

#include <memory>

namespace tutti::detail {

class worker_pool;

/// Does nothing for a system whose configuration chooses or tunes one of CAF's schedulers, or loads
/// another. The limits `max-threads` and `max-throughput` hold for this one too.
void install_scheduler(caf::actor_system_config& config);

/// Null if the system has another scheduler.
std::shared_ptr<worker_pool> workers_of(caf::actor_system& system);

/// 0, or the `errno` value with which the scheduler was refused a thread as it started.
int thread_error_of(caf::actor_system& system);

} // namespace tutti::detail
