#pragma once

#include "runtime/base/function_ref.hpp"

#include <tutti/layout.hpp>

#include <cstdint>

namespace tutti::detail {

/// Gets the offset and the length of consecutive bytes, and returns whether to go on.
using run_visitor = function_ref<bool(std::uint64_t offset, std::uint64_t length)>;

/// Visits the contiguous runs of the buffer that hold `size` bytes, from `position` on, of the
/// message that `shape` describes. The layout must fit its buffer. Returns false if the visitor
/// did.
bool for_each_run(const layout& shape, std::uint64_t position, std::uint64_t size,
                  run_visitor visit);

} // namespace tutti::detail
