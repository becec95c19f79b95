#pragma once

#include "transports/interface/transport.hpp"

namespace tutti::detail {

/// A channel whose frames come back to this process.
std::unique_ptr<channel> open_self_channel(poller& owner);

} // namespace tutti::detail
