#pragma once

#include "actors/core/region_reduce.hpp"
#include "collectives/algorithms/schedule.hpp"
#include "runtime/base/function_ref.hpp"

// Reductions in shared memory that give the same bits as those by messages. So a communicator can
// begin with messages and go on in shared memory. `algorithms/tree.hpp` defines the grouping.

namespace tutti::detail {

/// Whether a memory stage keeps to the standard grouping. Otherwise it adds rank after rank.
inline bool groups_as_standard(collective_kind kind, const reduction& how) {
  using enum collective_kind;
  return how.order_matters() && !how.is_users() &&
         (kind == reduce || kind == allreduce || kind == reduce_scatter);
}

/// Up to so many ranks, the two ways are the same.
inline constexpr int most_ranks_without_choice = 3;

/// `to` may be the operand of rank 0 or of rank 1.
void reduce_in_standard_grouping(const reduction& how, const region& to, int ranks,
                                 function_ref<region(int)> operand_of);

} // namespace tutti::detail
