#include "collectives/engine/uneven_step.hpp"

#include <bit>

namespace tutti::detail {

memory_role uneven_step::role_in(const problem& task, std::uint64_t bank_size) {
  using enum collective_kind;
  const std::uint64_t parts = input_has_parts(task.kind) ? task.ranks : 1;
  const bool one_way = flows_one_way(task.kind);
  // A longer part is better sent as a message, or would leave room for too few calls in a bank. The
  // writers of a gather or a scatter should be able to run many calls ahead.
  const auto longest = std::clamp<std::uint64_t>(
      std::bit_floor(bank_size / (one_way ? 16 : 2) / parts), alignment, 64 << 10);
  memory_role role{.parts = 0,
                   .fixed_footprint = parts * (sizeof(entry) + longest),
                   .longest_part = longest,
                   .sources = {0, task.ranks},
                   .one_way = one_way};
  const bool is_root = task.self == task.root;
  if (task.kind == scatterv)
    role.sources = {task.root, task.root + 1};
  else if (task.kind == gatherv && !is_root)
    role.sources = {};
  role.has_readers = !one_way || is_root == (task.kind == scatterv);
  return role;
}

} // namespace tutti::detail
