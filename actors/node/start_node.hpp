#pragma once

#include "actors/node/poller_assembly.hpp"
#include "transports/join/join_client.hpp"

namespace tutti::detail {

/// Enters the job that `values` describe, and blocks until this process is a member.
result<std::shared_ptr<poller_assembly>> join_job(config values,
                                                  std::shared_ptr<caf::actor_system> system);

/// Makes the node of a process that has joined. `progress` has the poller of its transports.
std::shared_ptr<poller_assembly> make_node(config values, std::shared_ptr<caf::actor_system> system,
                                           std::shared_ptr<progress_engine> progress,
                                           join_result joined, poller_place place = {},
                                           std::vector<poller_assembly::extra_parts> extra = {});

} // namespace tutti::detail
