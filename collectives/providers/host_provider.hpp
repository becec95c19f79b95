#pragma once

#include "collectives/engine/memory_stage.hpp"
#include "collectives/providers/catalogue.hpp"
#include "collectives/providers/host_tree.hpp"

namespace tutti::detail {

/// The base of providers whose stages work in memory that each host's ranks share. A host's leader
/// makes that memory and invites the others. The invitation also brings the arena of the
/// `shared_banks`, which is mostly one that they all have already. The leader's record is the
/// invitation's key, and the group's descriptor is all the records. Nothing else goes in there, as
/// the start of a large job pays for each byte once for each rank.
///
/// The memory has a segment for each stage, and then the arena's identity. On a wide host, each
/// rank's `cpu_place` follows, and then a small segment for each group of the `host_tree`.
class host_provider : public provider {
public:
  std::size_t record_size() const final { return sizeof(memory_key); }
  result<void> introduce(std::span<std::byte> record) final;
  result<bytes> create_group(byte_view records) final {
    return bytes{records.begin(), records.end()};
  }
  result<collective_set> join(byte_view descriptor) override;
  void leave() override;
  void report(state_report& out) const override;

protected:
  /// There will be a stage of all the host's ranks for each of `names`.
  host_provider(call_runner& runner, host_map where, std::vector<const char*> names)
      : runner_(runner), hosts_(std::move(where)), names_(std::move(names)) {}

  int self() const { return runner_.ranks().self; }
  const std::vector<int>& local_ranks() const { return hosts_.ranks[hosts_.of[self()]]; }
  bool alone() const { return local_ranks().size() == 1; }

  /// The fragment size if a buffer holds `parts` parts. 0 if not even one element of each fits.
  std::uint64_t fragment_size(const problem& task, std::uint64_t parts) const;

  /// Sets the route up for the short parts of a call whose parts vary. False if they fit no bank.
  bool route_short_parts(std::uint64_t longest, std::uint64_t footprint, call_route& route) const;

  /// Whether the call is a barrier or a small reduction, on a host that is wide enough for a tree.
  bool suits_tree(const problem& task) const;

  /// Whether it does, and the tree can serve this call.
  bool takes_tree(const call_arguments& call, const call_route& route);

  /// With `all_at_top`, every rank of the tree's top group gets the total, and not only the first.
  void add_steps_up_tree(call_route& route, problem task, area total, bool all_at_top) const;
  void add_steps_down_tree(call_route& route, problem task, bool all_at_top) const;

  /// The first rank of each host, and a call as those see it among themselves.
  team leaders() const;
  problem among_leaders(problem task) const;

  /// Routes a barrier, a broadcast or a reduction through the stage `up` to the host's leader, and
  /// back through `down`. On a leader, `add_step` adds what lies between the hosts.
  void route_through_leaders(const call_arguments& call, call_route& route,
                             function_ref<void(const problem&, area from, area to)> add_step);

  static constexpr std::size_t up = 0;
  static constexpr std::size_t down = 1;

  call_runner& runner_;
  host_map hosts_;
  std::vector<memory_stage*> stages_;

private:
  /// One of this rank's groups in the tree.
  struct tree_level {
    memory_stage* stage;
    bool leads;
    bool is_top;
  };

  bool is_wide() const;
  segment_layout layout_for(std::size_t ranks) const;
  std::uint64_t tree_bank_size() const;
  std::size_t segment_size() const;
  std::size_t tree_start() const;
  std::size_t memory_size() const;
  shared_banks::identity& arena_name() const;
  std::span<cpu_place> places() const;
  result<void> choose_arena(memory_exchange& exchange);
  result<void> open_arena(shared_banks::identity name, std::shared_ptr<growing_memory> arena);
  result<void> map_memory(byte_view descriptor);
  memory_stage& add_stage(const char* name, std::span<const int> local, std::size_t offset,
                          std::uint64_t bank_size);
  void build_tree();

  std::vector<const char*> names_;
  std::shared_ptr<std::byte> memory_;
  std::shared_ptr<shared_banks> banks_;
  /// From the lowest group up. Empty until a call needs the tree.
  std::vector<tree_level> tree_;
  bool tree_keeps_order_ = false;
};

} // namespace tutti::detail
