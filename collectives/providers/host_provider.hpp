#pragma once

#include "collectives/engine/memory_stage.hpp"
#include "collectives/providers/catalogue.hpp"

namespace tutti::detail {

/// The base of providers whose stages work in memory that each host's ranks share. A host's leader
/// makes that memory and invites the others. Its record is the memory's key, and the group's
/// descriptor is all the records.
class host_provider : public provider {
public:
  std::size_t record_size() const final { return sizeof(memory_key); }
  result<void> introduce(std::span<std::byte> record) final;
  result<bytes> create_group(byte_view records) final {
    return bytes{records.begin(), records.end()};
  }
  result<collective_set> join(byte_view descriptor) override;
  void leave() override;

protected:
  /// There will be a stage for each of `names`, unless this rank is alone on its host.
  host_provider(call_runner& runner, host_map where, std::vector<const char*> names)
      : runner_(runner), hosts_(std::move(where)), names_(std::move(names)) {}

  int self() const { return runner_.ranks().self; }
  const std::vector<int>& local_ranks() const { return hosts_.ranks[hosts_.of[self()]]; }

  /// The number of `rank` among the ranks of our host.
  int local_rank_of(int rank) const {
    return static_cast<int>(std::ranges::find(local_ranks(), rank) - local_ranks().begin());
  }

  /// The fragment size if a buffer holds `parts` parts. 0 if not even one element of each fits.
  std::uint64_t fragment_size(const problem& task, std::uint64_t parts) const;

  call_runner& runner_;
  host_map hosts_;
  std::vector<memory_stage*> stages_;

private:
  std::size_t segment_size() const;

  std::vector<const char*> names_;
  shared_memory memory_;
};

} // namespace tutti::detail
