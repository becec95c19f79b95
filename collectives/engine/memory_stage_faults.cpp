// What a memory stage does about calls that differ, stall or are abandoned.

#include "collectives/engine/memory_stage.hpp"

namespace tutti::detail {

[[gnu::noinline]] bool memory_stage::passes_check(const fragment& work, const in_memory& steps) {
  std::optional<collective_failure> wrong;
  if (work.step->custom) {
    wrong = work.step->custom->check(work, steps);
  } else if (const auto found = steps.as_uneven().check()) {
    const signature agreed = work.call->shape.agreed;
    wrong = mismatch_with(runner_.node(), members_[found->writer], agreed.with_size(found->theirs),
                          agreed.with_size(found->ours));
  }
  failed_ = wrong.has_value();
  if (wrong)
    suspect(std::move(*wrong));
  return !failed_;
}

[[gnu::noinline]] bool memory_stage::tolerate(int rank, signature theirs, signature ours) {
  failed_ = !theirs.agrees_with(ours);
  if (failed_)
    suspect(mismatch_with(runner_.node(), members_[rank], theirs, ours));
  return !failed_;
}

[[gnu::noinline]] void memory_stage::handle(abandoned&) {
  abandoned_ = true;
  for (lane_state& lane : lanes_) {
    lane.present = 0;
    lane.written_ahead.reset();
    // A fragment that is being reduced is handed back when that is over.
    if (lane.reducing != nullptr && lane.reducer->cancel())
      lane.reducing = nullptr;
    else if (lane.reducing != nullptr)
      lane.reducing->unlink();
    if (lane.reducing == nullptr)
      leave_banks(lane);
    for (queue* each : {&lane.for_memory, &lane.to_read, &lane.to_collect}) {
      each->watcher.unlink();
      while (!each->fragments.empty())
        hand_back(take_front(each->fragments));
    }
  }
}

void memory_stage::list_awaited(wait_list& out) const {
  for (const lane_state& lane : lanes_)
    for (const queue* each : {&lane.for_memory, &lane.to_read, &lane.to_collect})
      for (const fragment& work : each->fragments)
        list_awaited(lane, work, out);
}

void memory_stage::list_awaited(const lane_state& lane, const fragment& work,
                                wait_list& out) const {
  const in_memory steps{work, lane.slots.data()};
  if (work.progress == waiting && work.turn() != lane.next_turn)
    return;
  const auto ranks = work.progress == waiting   ? rank_range{0, work.step->task.ranks}
                     : work.progress == written ? steps.read_from()
                                                : steps.collected_from();
  const auto lags = [&](const segment_layout::rank_slot& slot) {
    if (work.progress == waiting)
      return *slot.drained < lane.allocator.awaited();
    const segment_layout::cell& theirs = slot.cell_for(work.shared.number);
    return theirs.stamp < stamp_of(work.shared, work.progress) || theirs.tag != work.tag;
  };
  for (int rank = ranks.first; rank < ranks.end; ++rank)
    if (rank != self_ && lags(lane.slots[rank]))
      out.push_back({work.call->name, members_[rank]});
}

} // namespace tutti::detail
