// How a memory stage frees the pages of its banks.

#include "collectives/engine/memory_stage.hpp"

namespace tutti::detail {

// Banks that are used again are likely to stay in use, and only time takes their pages away. That
// time grows, or a program with a call every second would fault them all in for each.
[[gnu::noinline]] void memory_stage::on_banks_in_use() {
  constexpr duration longest_idle_time = std::chrono::seconds{4};
  if (first_use_.reclaim) {
    idle_time_ = std::min(2 * idle_time_, longest_idle_time);
  } else {
    first_use_.reclaim = [this] { post<reclaimed>(); };
    runner_.node_banks().note(first_use_);
  }
  look_at_banks_later();
}

void memory_stage::look_at_banks_later() {
  loop().start(next_look_at_banks_, idle_time_);
}

/// Frees the pages of our banks, unless somebody may still read them.
bool memory_stage::release_pages(lane_state& lane) {
  const auto until = lane.banks_used_until;
  if (!std::ranges::all_of(lane.slots, [until](auto& each) { return *each.idle_at >= until; }))
    return false;
  release_shared_pages({lane.slots[self_].banks, banks_size_});
  lane.banks_used_until = 0;
  return true;
}

[[gnu::noinline]] void memory_stage::handle(resume&) {
  for (lane_state& lane : lanes_) {
    const auto until = lane.banks_used_until;
    if (until != 0 && !abandoned_ &&
        (std::exchange(lane.banks_used_at_last_look, until) != until || !release_pages(lane)))
      look_at_banks_later();
  }
}

[[gnu::noinline]] void memory_stage::handle(reclaimed&) {
  for (lane_state& lane : lanes_)
    if (lane.banks_used_until != 0 && !abandoned_)
      release_pages(lane);
}

} // namespace tutti::detail
