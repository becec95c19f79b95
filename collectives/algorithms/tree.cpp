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
  const seating room{ranks};
  if (room.is_paired(self))
    merge(self & ~1, self | 1, (self | 1) + 1);
  for (int width = 1; width < room.seats && !parent; width *= 2) {
    const int seat = room.seat_of(self) & ~(2 * width - 1);
    merge(room.first_in(seat), room.first_in(seat + width), room.first_in(seat + 2 * width));
  }
}

piece reduce_up(script& plan, const tree& place, const piece& total) {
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

void spread_down(script& plan, const tree& place, const piece& data) {
  if (place.parent)
    plan.receive(*place.parent, data);
  for (const auto& child : std::views::reverse(place.children))
    plan.send(child.rank, data);
}

void signal_up(script& plan, const tree& place) {
  std::vector<script::task_id> heard;
  for (const auto& child : place.children)
    heard.push_back(plan.receive(child.rank, {}));
  if (!place.parent)
    return;
  const auto told = plan.send(*place.parent, {});
  for (const auto each : heard)
    plan.order(each, told);
}

} // namespace tutti::detail
