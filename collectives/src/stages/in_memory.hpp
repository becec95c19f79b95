#pragma once

#include "stages/board.hpp"
#include "stages/regions.hpp"

namespace tutti::detail {

/// What one rank does with one fragment in shared memory, in up to three phases: it writes to its
/// own buffer, reads those of others, and collects what they have reduced meanwhile.
///
/// A small reduction is done whole by each rank that wants it. In a large one, each rank reduces a
/// share, and so reads under 2 n bytes and not P n. Either way the ranks are combined in order.
class in_memory {
  using enum collective_kind;

public:
  /// The ranks from `first` up to but not including `end`.
  struct rank_range {
    int first = 0;
    int end = 0;
  };

  static bool serves(collective_kind kind) {
    return !parts_vary(kind) && kind != scan && kind != exscan;
  }

  /// How much of each rank's banks a fragment takes.
  static std::uint64_t footprint(const problem& task, std::uint64_t size) {
    return input_has_parts(task.kind) ? size * task.ranks : size;
  }

  static bool fits_cell(std::uint64_t footprint) { return footprint <= sizeof(board::cell::data); }

  in_memory(const fragment& work, const board::desk* desks)
      : work_(work), task_(work.here->task), desks_(desks) {}

  bool in_shares() const {
    return (task_.kind == allreduce || task_.kind == reduce) && work_.size >= least_in_shares;
  }

  rank_range read_from() const {
    if (task_.kind == broadcast || task_.kind == scatter)
      return {task_.root, task_.root + 1};
    return in_shares() ? rank_range{0, task_.ranks} : collected_from();
  }

  rank_range collected_from() const {
    const bool only_root = task_.kind == reduce || task_.kind == gather;
    return {0, !only_root || is_root() ? task_.ranks : 0};
  }

  void write() const;
  void read() const;
  void collect() const;

private:
  static constexpr std::uint64_t least_in_shares = 4 << 10;

  bool is_root() const { return task_.self == task_.root; }

  /// Whether a reduction into the output comes to our input before it could overwrite it. That is
  /// better to read than our buffer, which others have drawn into their caches.
  bool input_lasts() const { return !task_.in_place || task_.self < 2; }

  /// A rank's buffer, or that of its parts which is for rank `part`.
  region buffer(int rank, int part = 0) const {
    const board::desk& desk = desks_[rank];
    std::byte* start = fits_cell(footprint(task_, work_.size))
                           ? desk.cells[work_.shared.number].data.data()
                           : desk.banks + work_.shared.offset;
    return {start + part * work_.size, work_.size};
  }

  region share(const region& whole, int first, int end) const;
  region share(const region& whole, int rank) const { return share(whole, rank, rank + 1); }

  template <class Operand>
  void reduce_all(const region& to, Operand of) const;

  const fragment& work_;
  const problem& task_;
  const board::desk* desks_;
};

} // namespace tutti::detail
