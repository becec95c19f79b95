#pragma once

#include "transports/interface/native_access.hpp"

// This folder makes channels of what a plug-in provides: see <tutti/transport_plugin.hpp>.

namespace tutti::detail::fabric {

using plugin::allocation;
using plugin::event;
using plugin::largest_message;
using plugin::outcome;
using plugin::peer;
using plugin::port;
using plugin::port_list;
using plugin::port_traits;
using plugin::request_context;
using plugin::use;

static_assert(plugin::events_per_poll == frames_per_poll);

} // namespace tutti::detail::fabric
