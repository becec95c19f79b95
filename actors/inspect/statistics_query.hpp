#pragma once

#include "transports/join/join_session.hpp"

#include <functional>

namespace tutti::detail {

class node_core;

/// Asks each of the node's actors, through its mailbox, what it has counted and, `with_pending`,
/// which operations it keeps. It needs the progress lock, and so calls `then`. `node` is the first
/// poller's. Another that has not answered within `patience` is listed as pending itself.
void take_statistics_query(node_core& node, bool with_pending, std::function<void(snapshot)> then,
                           duration patience = duration::max());

/// Sends `visitor` the account that it has asked for, unless it hangs up first.
void answer_survey(node_core& node, const admission::survey& asked,
                   std::weak_ptr<join_session> visitor);

} // namespace tutti::detail
