#pragma once

#include <functional>

namespace tutti::detail {

class membership;

/// Has `listener` called whenever the directory shows that another process has left or died. It may
/// only post. Needs the progress lock; a node has one listener.
void listen_for_losses(membership& members, std::function<void()> listener);

} // namespace tutti::detail
