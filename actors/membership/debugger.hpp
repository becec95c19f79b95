#pragma once

#include <cstdint>

namespace tutti::detail {

/// Whether a debugger has stopped the process of this host that has that ID.
bool held_by_debugger(std::uint32_t pid);

} // namespace tutti::detail
