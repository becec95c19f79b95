#pragma once

#include "runtime/base/function_ref.hpp"
#include "runtime/base/process_id.hpp"

#include <bit>
#include <optional>

// The tree over a job's ranks that membership uses. A rank's parent is that rank with its lowest
// digit in base 4 cleared. The collectives' trees have those edges too, and so share connections.

namespace tutti::detail::tree {

/// The nearest ancestor that `counts`, or else the lowest rank below `rank` that does.
inline std::optional<std::size_t> parent_of(std::size_t rank,
                                            function_ref<bool(std::size_t)> counts) {
  for (std::size_t above = rank; above != 0;) {
    above &= ~(std::size_t{3} << std::countr_zero(above) / 2 * 2);
    if (counts(above))
      return above;
  }
  for (std::size_t below = 0; below < rank; ++below)
    if (counts(below))
      return below;
  return std::nullopt;
}

/// Calls `visit` for the children of `rank` among so many `ranks`.
inline void for_each_child(std::size_t rank, std::size_t ranks,
                           function_ref<void(std::size_t)> visit) {
  for (std::size_t step = 1; step < ranks && rank % (4 * step) == 0; step *= 4)
    for (std::size_t child = rank + step; child < std::min(rank + 4 * step, ranks); child += step)
      visit(child);
}

} // namespace tutti::detail::tree
