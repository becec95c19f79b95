// How a memory stage borrows banks from its node, and finds those of the other ranks.

#include "collectives/engine/memory_stage.hpp"
#include "runtime/base/memcheck.hpp"

#include <fmt/format.h>

namespace tutti::detail {

// The stamp of the fragment publishes the number of the set.
[[gnu::noinline]] bool memory_stage::borrow_banks(lane_state& lane) {
  if (!lane.readers) {
    lane.readers = std::make_shared<shared_banks::readers>(memory_);
    for (std::size_t rank = 0; rank < members_.size(); ++rank)
      lane.readers->ranks.push_back({members_[rank], lane.slots[rank].idle_at});
  }
  const auto lent = lender_->lend(lane.readers, lane.next_turn + 1);
  if (!lent) {
    fail_without_banks(lent.error());
    return false;
  }
  lane.loan = *lent;
  segment_layout::rank_slot& ours = lane.slots[self_];
  ours.banks = lent->start();
  // A store would take the line from all readers.
  if (std::exchange(ours.banks_of, lent->number()) != lent->number())
    ours.set->store(lent->number(), std::memory_order_relaxed);
  forget_padding(lane);
  return true;
}

[[gnu::noinline]] bool memory_stage::locate_banks(segment_layout::rank_slot& of) {
  const auto number = of.set->load(std::memory_order_relaxed);
  const auto found = lender_->locate(number);
  if (!found) {
    fail_without_banks(found.error());
    return false;
  }
  ++counts_.own[lines_read];
  of.banks = found->data();
  of.banks_of = number;
  memcheck::written_from_outside(*found);
  return true;
}

void memory_stage::fail_without_banks(const error& why) {
  const process_id self = runner_.node().self();
  if (!std::exchange(failed_, true))
    suspect({{why.code(), fmt::format("rank {} has no banks: {}", rank_of(self), why.message())},
             self});
}

/// Tells Valgrind that a peer may now write where we wrote padding in an earlier round or loan.
void memory_stage::forget_padding(const lane_state& lane) const {
  if (!memcheck::running()) [[likely]]
    return;
  for (const segment_layout::rank_slot& each : lane.slots)
    if (each.banks != nullptr)
      memcheck::written_from_outside({each.banks, banks_size_});
}

/// Tells the others that this rank will never again touch their banks for this lane.
void memory_stage::leave_banks(lane_state& lane) const {
  lane.slots[self_].idle_at->store(UINT64_MAX, std::memory_order_release);
}

} // namespace tutti::detail
