#pragma once

#include "runtime/settings/config.hpp"

#include <tutti/error.hpp>
#include <tutti/pollers.hpp>

namespace tutti::detail {

/// A place for each poller that `values` ask for, among the CPUs that the calling thread may use.
/// For the default of one, that is anywhere, and hwloc is not asked.
result<std::vector<poller_place>> place_pollers(const config& values);

} // namespace tutti::detail
