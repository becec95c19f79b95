#pragma once

#include "runtime/settings/config.hpp"

#include <tutti/error.hpp>
#include <tutti/pollers.hpp>

namespace tutti::detail {

/// Chooses CPUs and a NIC for each poller that `values` ask for, among the CPUs that the calling
/// thread may use. A single poller may run anywhere, so hwloc is not loaded for it.
result<std::vector<poller_place>> place_pollers(const config& values);

} // namespace tutti::detail
