#include "collectives/algorithms/tree.hpp"

#include <array>
#include <ranges>

namespace tutti::detail {

tree::tree(int self, int ranks, int root) : own{self, self, 1} {
  const auto branch_of = [root](int first, int end) {
    return branch{first <= root && root < end ? root : first, first, end - first};
  };
  const auto merge = [&](int first, int middle, int end) {
    const branch both = branch_of(first, end);
    if (both.rank != self) {
      parent = both.rank;
      return;
    }
    children.push_back(self < middle ? branch_of(middle, end) : branch_of(first, middle));
    own = both;
  };
  const rank_folding fold{ranks};
  if (fold.is_paired(self))
    merge(self & ~1, self | 1, (self | 1) + 1);
  for (int width = 1; width < fold.virtual_ranks && !parent; width *= 2) {
    const int virtual_rank = fold.virtual_rank_of(self) & ~(2 * width - 1);
    merge(fold.first_in(virtual_rank), fold.first_in(virtual_rank + width),
          fold.first_in(virtual_rank + 2 * width));
  }
}

piece reduce_up(schedule_builder& plan, const tree& place, const piece& total) {
  piece ours = plan.input();
  std::array inboxes{plan.scratch(), plan.scratch()};
  for (const auto& child : place.children) {
    std::swap(inboxes[0], inboxes[1]);
    plan.receive(child.rank, inboxes[0]);
    plan.combine(total, ours, child.rank, inboxes[0]);
    ours = total;
  }
  if (place.parent)
    plan.send(*place.parent, ours);
  return ours;
}

void spread_down(schedule_builder& plan, const tree& place, const piece& data) {
  if (place.parent)
    plan.receive(*place.parent, data);
  for (const auto& child : std::views::reverse(place.children))
    plan.send(child.rank, data);
}

} // namespace tutti::detail
