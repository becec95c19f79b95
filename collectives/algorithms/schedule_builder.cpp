#include "collectives/algorithms/schedule_builder.hpp"

namespace tutti::detail {

using action = schedule::action;

piece schedule_builder::input(int part) const {
  if (!in_place)
    return whole(area::input, part);
  if (!output_has_parts(kind))
    return whole(input_has_parts(kind) ? area::input : area::output, part);
  return whole(area::output, input_has_parts(kind) ? part : self);
}

piece schedule_builder::output(int part) const {
  if (in_place && input_has_parts(kind) && !output_has_parts(kind))
    return whole(area::input, self);
  return whole(area::output, part);
}

piece schedule_builder::scratch(int count) {
  const piece reserved{.offset = made_.scratch_size, .size = count * size};
  made_.scratch_size += reserved.size;
  return reserved;
}

schedule_builder::task_id schedule_builder::send(int to, const piece& from) {
  return add({.what = action::send, .peer = to, .ordinal = sends_[to]++, .target = from});
}

schedule_builder::task_id schedule_builder::receive(int from, const piece& to) {
  return add({.what = action::receive, .peer = from, .ordinal = receives_[from]++, .target = to});
}

void schedule_builder::reduce(const piece& to, const piece& left, const piece& right) {
  add({.what = action::reduce, .target = to, .left = left, .right = right});
}

void schedule_builder::copy(const piece& to, const piece& from, task_id after) {
  if (to.of != from.of || to.offset != from.offset)
    order(after, add({.what = action::copy, .target = to, .left = from}));
}

void schedule_builder::order(task_id first, task_id second) {
  if (first == no_task || first == second)
    return;
  auto& successors = made_.tasks[first].successors;
  if (successors.empty() || successors.back() != second) {
    successors.push_back(second);
    ++made_.tasks[second].dependencies;
  }
}

schedule schedule_builder::finish() && {
  for (task_id id = 0; id < made_.tasks.size(); ++id)
    if (made_.tasks[id].dependencies == 0)
      made_.roots.push_back(id);
  return std::move(made_);
}

schedule_builder::task_id schedule_builder::add(schedule::task task) {
  const auto id = static_cast<task_id>(made_.tasks.size());
  const auto& added = made_.tasks.emplace_back(std::move(task));
  touch(added.left, id, false);
  touch(added.right, id, false);
  touch(added.target, id, added.what != action::send);
  return id;
}

void schedule_builder::touch(const piece& bytes, task_id by, bool writes) {
  if (bytes.size == 0)
    return;
  boundaries& known = touched_[{bytes.of.in, bytes.of.part}];
  known.try_emplace(0);
  const auto split_at = [&](std::uint64_t offset) {
    return known.try_emplace(offset, std::prev(known.upper_bound(offset))->second).first;
  };
  const auto end = split_at(bytes.offset + bytes.size);
  for (auto each = split_at(bytes.offset); each != end; ++each) {
    history& past = each->second;
    order(past.writer, by);
    if (!writes) {
      past.readers.push_back(by);
      continue;
    }
    for (const task_id reader : past.readers)
      order(reader, by);
    past = {.writer = by};
  }
}

} // namespace tutti::detail
