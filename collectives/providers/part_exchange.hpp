#pragma once

#include "collectives/algorithms/schedule_builder.hpp"
#include "collectives/engine/in_memory.hpp"
#include "collectives/providers/catalogue.hpp"

namespace tutti::detail {

/// The collectives that move parts between hosts: gather, scatter, allgather, alltoall and
/// reduce_scatter.
///
/// All that one host has for another is one *block*, with a row for each sender and a column for
/// each receiver. A reduction leaves one row, and an input without parts one column. Blocks are
/// spread over a host's ranks, so each rank has about hosts / ranks a host remote peers. A rank
/// assembles its blocks from the shared banks, swaps them as messages, and puts those that came in
/// the banks again, from which every rank takes its own parts.
///
/// Where parts vary, only those of up to `longest_short_part` go this way, each in a slot of fixed
/// size behind its length. So no rank has to know the sizes of other pairs' parts.
class part_exchange {
public:
  /// `hosts` and `runner` outlive it.
  part_exchange(const call_runner& runner, const host_map& hosts, const problem& task);

  static bool moves_parts(collective_kind kind) { return kind >= collective_kind::gather; }

  /// The most slots that a bank must hold for one fragment, on any host.
  std::uint64_t most_slots() const { return most_slots_; }

  /// Where parts vary: the longest that has a slot, and the size of a slot.
  std::uint64_t longest_short_part() const { return longest_short_; }
  std::uint64_t slot_size() const { return sizeof(std::uint64_t) + longest_short_; }

  /// The carry of a fragment whose slots have `slot` bytes.
  std::uint64_t carry_size(std::uint64_t slot) const { return 2 * links_each_ * stride_ * slot; }

  // The three steps. A rank that has no block skips the second.
  static route_step up(const std::shared_ptr<const part_exchange>& of);
  schedule across(std::uint64_t slot) const;
  static route_step down(const std::shared_ptr<const part_exchange>& of);

private:
  class step;
  class up_step;
  class down_step;

  /// A large block is cut into sections by its columns, so that a few hosts keep all their ranks
  /// busy. A link is the way of one section between our host and another.
  struct link {
    int host;
    int section;
    /// Where its blocks lie among those of the rank that has the link, in slots.
    std::uint64_t start;
  };

  link link_at(int index) const;
  /// Calls `visit(link)` for each link of this rank.
  void for_each_link(auto visit) const;

  const std::vector<int>& ranks_of(int host) const { return hosts_.ranks[host]; }
  int size_of(int host) const { return static_cast<int>(ranks_of(host).size()); }

  // These give a range of the ranks of that host.
  rank_range root_if_on(int host) const;
  rank_range senders(int host) const;
  rank_range receivers(int host, int section) const;

  int section_width(int host) const { return (size_of(host) + sections_ - 1) / sections_; }
  int columns(int host, int section) const;
  std::uint64_t block_slots(int from, int to, int section) const;
  std::uint64_t stride_on(int host, int widest) const;

  const call_runner& runner_;
  const host_map& hosts_;
  problem task_;
  bool from_root_;
  bool to_root_;
  bool reduces_;
  bool has_columns_;
  int host_;
  int local_rank_;
  int local_root_;
  int sections_ = 1;
  /// On our host: the most links of one rank, and the slots that are kept for each block.
  std::uint64_t links_each_ = 0;
  std::uint64_t stride_ = 0;
  std::uint64_t most_slots_ = 0;
  std::uint64_t longest_short_ = 0;
};

} // namespace tutti::detail
