#pragma once

namespace tutti::detail {

class node_core;

/// Has the poller of `node` warn of each callback that outlasts `stall_limit`.
void warn_of_slow_code(node_core& node);

} // namespace tutti::detail
