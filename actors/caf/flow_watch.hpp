#pragma once

// The sink of a flow of CAF 1 does not monitor its source, and would wait for ever if the source's
// process died. These watch the messages that open and end flows, and abort what is open when the
// source's proxy ends. On CAF 0.17 they do nothing.

#include "actors/caf/compat.hpp"

namespace tutti::detail {

#if TUTTI_CAF_1

void watch_outgoing(caf::abstract_actor& proxy, const message_contents& contents);
void watch_incoming(const actor_ptr& sender, const actor_ptr& receiver,
                    const caf::message& contents);

#else

inline void watch_outgoing(caf::abstract_actor&, const message_contents&) {}

#endif

} // namespace tutti::detail
