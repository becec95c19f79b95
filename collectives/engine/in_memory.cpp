#include "collectives/engine/in_memory.hpp"

namespace tutti::detail {

memory_role in_memory::role_in(const problem& task, area from, area to) {
  using enum collective_kind;
  // Between two ranks, shares save only arithmetic, and cost a second wait.
  const std::uint64_t least_in_shares = task.ranks == 2 ? 8 << 10 : 4 << 10;
  memory_role role{.sources = {0, task.ranks}};
  if (input_has_parts(task.kind))
    role.parts = task.kind == alltoall ? task.ranks - 1 : task.ranks;
  // The root of two ranks would have to read as much in shares as it does without.
  if (task.kind == allreduce || (task.kind == reduce && task.ranks > 2))
    role.in_shares = least_in_shares;
  // Without shares no rank waits for a later one, but the last reads the data of all.
  if (is_scan(task.kind) && task.ranks > 4)
    role.in_shares = task.ranks > most_in_a_direct_scan ? 2 << 10 : (256 << 10) / task.ranks;
  if (task.kind == broadcast || task.kind == scatter)
    role.sources = {task.root, task.root + 1};
  else if ((task.kind == reduce || task.kind == gather) && task.self != task.root)
    role.sources = {};
  else if (is_scan(task.kind))
    role.sources = {0, task.self + (task.kind == scan ? 1 : 0)};
  role.one_way = flows_one_way(task.kind);
  if (task.kind == broadcast || task.kind == scatter)
    role.has_readers = task.self == task.root;
  else if (task.kind == gather || (task.kind == reduce && task.size < role.in_shares))
    role.has_readers = task.self != task.root;
  else if (is_scan(task.kind) && task.size < role.in_shares)
    role.has_readers = task.self != task.ranks - 1;
  role.input_lasts = !task.in_place || task.self < 2 || !reduces(task.kind);
  role.simple = from == area::input && to == area::output;
  return role;
}

// Shares begin on whole elements and, where those allow, on whole cache lines.
region in_memory::share(const region& whole, int first, int end) const {
  const auto unit =
      banks::alignment % task_.element_size == 0 ? banks::alignment : task_.element_size;
  const auto begin_of = [&](int rank) {
    return rank == task_.ranks ? work_.size : work_.size / unit * rank / task_.ranks * unit;
  };
  return whole.slice(begin_of(first), begin_of(end) - begin_of(first));
}

void in_memory::reduce_all(const region& to, int end, auto of) const {
  if (end == 1)
    return copy_region(to, of(0));
  if (end > most_ranks_without_choice && groups_as_standard(task_.kind, work_.call->how))
    return reduce_in_standard_grouping(work_.call->how, to, end, of);
  reduce_regions(work_.call->how, to, of(0), of(1));
  for (int rank = 2; rank < end; ++rank)
    reduce_regions(work_.call->how, to, to, of(rank));
}

[[gnu::noinline]] std::uint64_t in_memory::write_regions() const {
  if (is_uneven())
    return as_uneven().write();
  if (work_.step->custom)
    work_.step->custom->write(work_, *this);
  else
    write_equal_parts();
  return footprint();
}

inline void in_memory::write_equal_parts() const {
  const int self = task_.self;
  const auto hand_over = [&](const region& to, const region& from) {
    if (from.contiguous())
      copy_bytes(to.base, from.base, to.size);
    else
      copy_packing(to, from);
  };
  if (!work_.step->role.needs_own_buffer())
    return;
  if (in_shares() && !is_scan(task_.kind)) {
    hand_over(share(buffer(self), 0, self), share(work_.input(), 0, self));
    hand_over(share(buffer(self), self + 1, task_.ranks),
              share(work_.input(), self + 1, task_.ranks));
  } else if (!input_has_parts(task_.kind)) {
    hand_over(buffer(self), work_.input());
  } else {
    for (int part = 0; part < task_.ranks; ++part)
      if (part != self || !work_.step->role.input_lasts)
        hand_over(buffer(self, part), work_.input(part));
  }
}

[[gnu::noinline]] void in_memory::read_regions() const {
  using enum collective_kind;
  if (work_.step->custom)
    return work_.step->custom->read(work_, *this);
  if (is_uneven())
    return as_uneven().read();
  const int self = task_.self;
  if (in_shares() && is_scan(task_.kind))
    return scan_own_share();
  if (in_shares()) {
    return reduce_all(reduced_by(self), task_.ranks, [&](int rank) {
      return share(rank == self ? work_.input() : buffer(rank), self);
    });
  }
  if (const auto [first, end] = read_from(); first == end || work_.step->to == area::none)
    return;
  const int part = input_has_parts(task_.kind) ? self : 0;
  switch (task_.kind) {
  case broadcast:
    return is_root() ? void() : copy_region(work_.output(), buffer(task_.root));
  case scatter:
    return copy_region(work_.output(), is_root() ? work_.input(self) : buffer(task_.root, self));
  case reduce:
  case allreduce:
  case reduce_scatter:
  case scan:
  case exscan:
    return reduce_all(work_.output(), read_from().end, [&](int rank) {
      return rank == self && work_.step->role.input_lasts ? work_.input(part) : buffer(rank, part);
    });
  default:
    for (int rank = 0; rank < task_.ranks; ++rank)
      copy_region(work_.output(rank), rank == self ? work_.input(part) : buffer(rank, part));
  }
}

// It leaves the total up to each rank in that rank's buffer.
void in_memory::scan_own_share() const {
  const auto of = [&](int rank) { return share(buffer(rank), task_.self); };
  const int end = task_.kind == collective_kind::scan ? task_.ranks : task_.ranks - 1;
  for (int rank = 1; rank < end; ++rank)
    reduce_regions(work_.call->how, of(rank), of(rank - 1), of(rank));
}

void in_memory::collect() const {
  if (const int end = work_.step->role.sources.end; is_scan(task_.kind) && end != 0)
    return copy_region(work_.output(), buffer(end - 1));
  for (int rank = 0; rank < collected_from().end; ++rank)
    copy_region(share(work_.output(), rank), reduced_by(rank));
}

} // namespace tutti::detail
