#pragma once

#include "actors/node/poller_assembly.hpp"
#include "transports/join/join_client.hpp"

namespace tutti::detail {

/// Enters the job that `values` describe, and blocks until this process is a member.
result<std::shared_ptr<poller_assembly>> join_job(config values,
                                                  std::shared_ptr<caf::actor_system> system);

/// The node of a process that has been let in. `context` has the poller of its transports.
std::shared_ptr<poller_assembly>
make_node(config values, std::shared_ptr<caf::actor_system> system, std::shared_ptr<engine> context,
          entry_pass pass, poller_place place = {},
          std::vector<poller_assembly::further_parts> further = {});

} // namespace tutti::detail
