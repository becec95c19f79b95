#pragma once

#include "collectives/engine/provider.hpp"
#include "collectives/providers/offload/offload.hpp"

#include <functional>

namespace tutti::detail {

class call_runner;

/// Does what `offload_plugin::open` does, on a thread that may outlive the node.
using offload_opener = std::function<offload_result<std::unique_ptr<offload_group>>(
    offload_params, offload_exchange&)>;

/// The provider that hands collectives to the groups that `open` makes.
std::unique_ptr<provider> offload_through(call_runner& runner, offload_opener open);

} // namespace tutti::detail
