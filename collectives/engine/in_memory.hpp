#pragma once

#include "actors/core/region_reduce.hpp"
#include "collectives/engine/small_step.hpp"
#include "collectives/engine/uneven_step.hpp"

namespace tutti::detail {

class in_memory;

/// A step in shared memory that a provider defines itself.
class bank_step {
public:
  virtual ~bank_step() = default;

  /// Fills this rank's buffer.
  virtual void write(const fragment& work, const in_memory& banks) const = 0;

  // These come once the role's sources have written. `read` follows only if nothing is wrong.
  virtual std::optional<collective_failure> check(const fragment& work,
                                                  const in_memory& banks) const = 0;
  virtual void read(const fragment& work, const in_memory& banks) const = 0;

  /// Fetches the lines that `write` would fill in a buffer at `next`, for a fragment like `last`.
  virtual void prepare_write(const fragment& last, const std::byte* next) const = 0;
};

/// What one rank does with one fragment in shared memory, in up to three phases: it writes to its
/// own buffer, reads those of others, and collects what they have reduced meanwhile.
///
/// A small reduction or scan is done whole by each rank that wants it. In a large one, each rank
/// reduces a share, and so reads about 2 n bytes and not P n. Either way the ranks are combined in
/// order.
class in_memory {
public:
  /// Among more ranks, a scan that is too small for shares is better done by a tree of messages.
  static constexpr int most_in_a_direct_scan = 32;

  static memory_role role_in(const problem& task, area from = area::input, area to = area::output);

  in_memory(const fragment& work, const segment_layout::rank_slot* slots)
      : work_(work), task_(work.step->task), slots_(slots) {}

  /// How many bytes of each rank's banks the fragment takes.
  std::uint64_t footprint() const {
    return work_.size * work_.step->role.parts + work_.step->role.fixed_footprint;
  }

  bool in_shares() const { return work_.size >= work_.step->role.in_shares; }
  rank_range read_from() const {
    return in_shares() ? rank_range{0, task_.ranks} : work_.step->role.sources;
  }
  bool reads_from_others() const {
    const auto [first, end] = read_from();
    return end - first > (first == task_.self ? 1 : 0);
  }
  /// Whether `read` calls the reducer.
  bool reduces() const {
    return reduces(task_.kind) && footprint() != 0 && read_from().first != read_from().end;
  }
  /// A rank that wants a result needs the shares of all.
  rank_range collected_from() const {
    return {0, work_.step->role.sources.end != 0 ? task_.ranks : 0};
  }

  /// Where the buffer of that rank starts.
  std::byte* start_of(int rank) const { return slots_[rank].start_of(work_.shared, footprint()); }

  bool is_uneven() const { return work_.step->role.longest_part != 0; }
  uneven_step as_uneven() const { return {*work_.call, *work_.step, slots_, work_.shared}; }

  /// Returns the footprint, or where parts vary, about how much of it is used.
  std::uint64_t write() const {
    if (!is_small_and_plain())
      return write_regions();
    as_small().write();
    return footprint();
  }
  void read() const { is_small_and_plain() ? as_small().read() : read_regions(); }
  void collect() const;

private:
  static bool reduces(collective_kind kind) {
    using enum collective_kind;
    return kind == reduce || kind == allreduce || kind == reduce_scatter ||
           kind == reduce_scatterv || is_scan(kind);
  }

  bool is_root() const { return task_.self == task_.root; }

  /// A rank's buffer or, if that has parts, the part that is meant for rank `part`.
  region buffer(int rank, int part = 0) const {
    return {start_of(rank) + place_of_part(task_, rank, part) * work_.size, work_.size};
  }

  region share(const region& whole, int first, int end) const;
  region share(const region& whole, int rank) const { return share(whole, rank, rank + 1); }

  bool is_small_and_plain() const {
    return work_.step->role.simple && work_.size <= small_step::largest &&
           work_.call->input.first.contiguous() && work_.call->output.first.contiguous();
  }

  small_step as_small() const {
    return {*work_.call, *work_.step, slots_, work_.shared, work_.offset, work_.size};
  }

  /// Where `rank` puts its reduced share: over the first operand that it got from another rank.
  /// Those cache lines have just come to it, and then go back to the rank that writes them next.
  region reduced_by(int rank) const { return share(buffer(rank == 0 ? 1 : 0), rank); }

  std::uint64_t write_regions() const;
  void write_equal_parts() const;
  void read_regions() const;
  void scan_own_share() const;

  /// Reduces the operands of the ranks below `end`.
  void reduce_all(const region& to, int end, auto of) const;

  const fragment& work_;
  const problem& task_;
  const segment_layout::rank_slot* slots_;
};

} // namespace tutti::detail
