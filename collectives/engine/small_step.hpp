#pragma once

#include "collectives/engine/segment_layout.hpp"
#include "collectives/engine/standard_grouping.hpp"

namespace tutti::detail {

/// What one rank does in shared memory with a small stretch of contiguous buffers, if its role is
/// `simple`. Working out regions, as `in_memory` does, would take longer than moving the data.
struct small_step {
  static constexpr std::uint64_t largest = 1 << 10;

  /// Fills this rank's buffer.
  void write() const {
    const problem& task = step.task;
    if (!step.role.needs_own_buffer())
      return;
    if (!input_has_parts(task.kind))
      return copy_bytes(buffer(task.self, 0), input(0), size);
    for (int part = 0; part < task.ranks; ++part)
      if (part != task.self || !step.role.input_lasts)
        copy_bytes(buffer(task.self, part), input(part), size);
  }

  /// Takes or reduces what the role's sources have written.
  void read() const {
    using enum collective_kind;
    const problem& task = step.task;
    const auto [first, end] = step.role.sources;
    if (first == end || (task.kind == broadcast && task.self == task.root))
      return;
    const auto of = [&, part = own_part()](int rank) { return operand(rank, part); };
    std::byte* to = call.output.first.base + offset;
    if (end > most_ranks_without_choice && groups_as_standard(task.kind, call.how))
      return read_in_standard_grouping(*this);
    if (task.kind > broadcast && (task.kind <= exscan || task.kind == reduce_scatter) && end > 1) {
      for (int rank = 1; rank < end; ++rank)
        call.how(to, rank == 1 ? of(0) : to, of(rank), size);
      return;
    }
    for (int rank = first; rank < end; ++rank, to += call.output.first.size)
      if (to != of(rank))
        copy_bytes(to, of(rank), size);
  }

  // It takes a copy, so that the common case can stay in registers.
  [[gnu::noinline]] static void read_in_standard_grouping(small_step of) {
    reduce_in_standard_grouping(
        of.call.how, of.call.output.first.slice(of.offset, of.size), of.step.task.ranks,
        [&](int rank) { return region{of.operand(rank, of.own_part()), of.size}; });
  }

  int own_part() const { return input_has_parts(step.task.kind) ? step.task.self : 0; }

  std::byte* operand(int rank, int part) const {
    return rank == step.task.self && step.role.input_lasts ? input(part) : buffer(rank, part);
  }

  std::byte* input(int part) const {
    return call.input.first.base + offset + part * call.input.first.size;
  }

  std::byte* buffer(int rank, int part) const {
    return slots[rank].start_of(place, size * step.role.parts) +
           place_of_part(step.task, rank, part) * size;
  }

  const call_arguments& call;
  const route_step& step;
  const segment_layout::rank_slot* slots;
  const banks::buffer& place;
  std::uint64_t offset;
  std::uint64_t size;
};

} // namespace tutti::detail
