#pragma once

#include "collectives/algorithms/schedule.hpp"

#include <algorithm>
#include <map>

namespace tutti::detail {

/// Turns an algorithm that is written as a sequence of tasks into a schedule. A task waits only for
/// the earlier ones that write what it touches, or read what it writes.
class schedule_builder : public problem {
public:
  using task_id = schedule::task_id;

  static constexpr task_id no_task = ~task_id{0};

  schedule_builder(const problem& given, std::uint64_t room) : problem(given), room_(room) {}

  /// How many copies of the problem's data fit in scratch memory.
  std::uint64_t scratch_limit() const { return room_ / std::max<std::uint64_t>(size, 1); }

  // In place, these two name the same memory where the call's buffers do.
  piece input(int part = 0) const;
  piece output(int part = 0) const;

  /// Fresh scratch memory for `count` times the problem's size.
  piece scratch(int count = 1);

  /// The rank `distance` after this one, round the ring.
  int ahead(int distance) const { return ((self + distance) % ranks + ranks) % ranks; }

  /// Blocks `first` to `first + count - 1` of `whole`, where a block has the problem's size.
  piece run_of(const piece& whole, int first, int count = 1) const {
    return whole.slice(first * size, count * size);
  }

  task_id send(int to, const piece& from);
  task_id receive(int from, const piece& to);
  void reduce(const piece& to, const piece& left, const piece& right);
  /// The copy also waits for the task `after`.
  void copy(const piece& to, const piece& from, task_id after = no_task);

  /// Reduces our data and a peer's, the lower rank's on the left.
  void combine(const piece& to, const piece& ours, int peer, const piece& theirs) {
    reduce(to, peer < self ? theirs : ours, peer < self ? ours : theirs);
  }

  /// Makes `second` wait for `first`, where no data flow implies that. `first` may be `no_task`.
  void order(task_id first, task_id second);

  schedule finish() &&;

private:
  /// The tasks that have touched the bytes from one boundary to the next.
  struct history {
    task_id writer = no_task;
    std::vector<task_id> readers;
  };
  using boundaries = std::map<std::uint64_t, history>;

  piece whole(area in, int part) const { return {{in, part}, {in, part}, 0, size}; }
  task_id add(schedule::task task);
  void touch(const piece& bytes, task_id by, bool writes);

  std::uint64_t room_;
  schedule made_;
  std::map<std::pair<area, int>, boundaries> touched_;
  std::map<int, std::uint32_t> sends_;
  std::map<int, std::uint32_t> receives_;
};

} // namespace tutti::detail
