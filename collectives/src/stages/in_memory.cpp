#include "stages/in_memory.hpp"

namespace tutti::detail {

// Shares begin on whole elements and, where those allow, on whole cache lines.
region in_memory::share(const region& whole, int first, int end) const {
  const auto unit =
      banks::alignment % task_.element_size == 0 ? banks::alignment : task_.element_size;
  const auto start_of = [&](int rank) {
    return rank == task_.ranks ? work_.size : work_.size / unit * rank / task_.ranks * unit;
  };
  return whole.slice(start_of(first), start_of(end) - start_of(first));
}

template <class Operand>
void in_memory::reduce_all(const region& to, Operand of) const {
  reduce_regions(work_.call->how, to, of(0), of(1));
  for (int rank = 2; rank < task_.ranks; ++rank)
    reduce_regions(work_.call->how, to, to, of(rank));
}

void in_memory::write() const {
  const int self = task_.self;
  if (in_shares()) {
    copy_region(share(buffer(self), 0, self), share(work_.input(), 0, self));
    copy_region(share(buffer(self), self + 1, task_.ranks),
                share(work_.input(), self + 1, task_.ranks));
  } else if (is_root() ? task_.kind == gather : task_.kind == broadcast || task_.kind == scatter) {
    return;
  } else if (!input_has_parts(task_.kind)) {
    copy_region(buffer(self), work_.input());
  } else {
    for (int part = 0; part < task_.ranks; ++part)
      if (part != self || (task_.kind == reduce_scatter && !input_lasts()))
        copy_region(buffer(self, part), work_.input(part));
  }
}

void in_memory::read() const {
  const int self = task_.self;
  if (in_shares()) {
    return reduce_all(share(buffer(self), self), [&](int rank) {
      return share(rank == self ? work_.input() : buffer(rank), self);
    });
  }
  if (const auto [first, end] = read_from(); first == end || work_.here->to == area::none)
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
    return reduce_all(work_.output(), [&](int rank) {
      return rank == self && input_lasts() ? work_.input(part) : buffer(rank, part);
    });
  default:
    for (int rank = 0; rank < task_.ranks; ++rank)
      copy_region(work_.output(rank), rank == self ? work_.input(part) : buffer(rank, part));
  }
}

void in_memory::collect() const {
  for (int rank = 0; rank < collected_from().end; ++rank)
    copy_region(share(work_.output(), rank), share(buffer(rank), rank));
}

} // namespace tutti::detail
