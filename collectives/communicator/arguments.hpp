#pragma once

#include "collectives/engine/fragment.hpp"

#include <tutti/call_options.hpp>
#include <tutti/detail/operand.hpp>

// Checks a caller's arguments, and turns them into a call that the communicator can run. This
// happens on the caller's thread.

namespace tutti::detail {

inline problem problem_for(collective_kind kind, const rank_table& ranks, int root) {
  return {.kind = kind,
          .self = ranks.self,
          .ranks = ranks.size,
          .remote = ranks.remote_size(),
          .root = root};
}

/// Gives its buffers to a call that has its problem and its reducer, and completes its shape. With
/// no `input` it works in place. If the arguments do not fit together, the call fails.
void bind_buffers(collective& call, operand* input, operand& output);

/// The same for a call that has no operation. Returns false unless the arguments fit together, and
/// the buffers are borrowed and have no layout.
bool bind_plain_buffers(call_attempt& attempt, const operand* input, const operand& output);

/// Like `bind_buffers`, for an input with a part for each destination and an output with a part for
/// each source.
void bind_neighbours_buffers(collective& call, operand& input, int destinations, operand& output,
                             int sources);

/// Names a call by its key, if it has one. Other calls are numbered by the communicator.
inline void apply_key(collective& call, const call_options& options) {
  // Below this size, getting a turn from rank 0 would take longer than the call itself.
  constexpr std::uint64_t least_for_banks = 8 << 10;
  if (!options.keyed)
    return;
  const problem& task = call.shape.task;
  const auto parts = input_has_parts(task.kind) || output_has_parts(task.kind) ? task.ranks : 1;
  call.name = {call_id::series::by_key, static_cast<std::uint32_t>(options.key)};
  // Where sizes differ between ranks, they would not agree on which calls are small.
  call.shape.direct |=
      parts_vary(task.kind) || task.remote != 0 || task.size * parts < least_for_banks;
}

} // namespace tutti::detail
