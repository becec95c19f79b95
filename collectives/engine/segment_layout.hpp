#pragma once

#include "collectives/engine/fragment.hpp"
#include "transports/interface/memory_exchange.hpp"

namespace tutti::detail {

/// Names a set of banks among the processes that share them.
enum class bank_set_number : std::uint32_t { none };

/// The layout of the segment that some ranks of one host share for one stage. Each rank has a slot
/// in each lane, which names the `shared_banks` that it has borrowed. It writes to another rank's
/// memory only to reduce its share there, and to clear that rank's wake mask when it wakes it.
class segment_layout {
public:
  /// Hardware fetches cache lines in pairs.
  static constexpr std::size_t line_pair = 128;

  /// Says what a rank has put in one buffer.
  struct alignas(line_pair) cell {
    /// The stamp grows with the round and with each phase of the fragment. It is written last.
    std::atomic<std::uint64_t> stamp;
    std::uint64_t signature;
    std::uint64_t tag;
    /// Data that fits is put here, and so reaches the reader's cache together with the stamp.
    std::array<std::byte, line_pair - 24> data;

    void label(detail::signature agreed, std::uint64_t of_fragment) {
      signature = agreed.word();
      tag = of_fragment;
    }
  };

  static bool fits_cell(std::uint64_t footprint) { return footprint <= sizeof(cell::data); }

  /// One rank's part of one lane.
  struct rank_slot {
    /// How many rounds the rank has drained. These counters are the barrier that recycles a bank.
    std::atomic<std::uint64_t>* drained;
    /// How many fragments the rank had taken when it last had none left.
    std::atomic<std::uint64_t>* idle_at;
    /// The set of banks that the rank uses. It changes only when all are done with the last one.
    std::atomic<bank_set_number>* set;
    cell* cells;
    /// Where the set that we last found there lies in this process.
    std::byte* banks = nullptr;
    bank_set_number banks_of = bank_set_number::none;

    /// A bank's cells are used out of order. Else a reader's hardware would fetch the next ones
    /// early, and their writer would have to take them back.
    cell& cell_for(std::uint32_t buffer) const {
      static_assert(detail::banks::buffers_per_bank % 32 == 0);
      return cells[buffer ^ (buffer & 1) << 4 ^ (buffer & 2) << 2];
    }

    std::byte* start_of(const detail::banks::buffer& taken, std::uint64_t footprint) const {
      return fits_cell(footprint) ? cell_for(taken.number).data.data() : banks + taken.offset;
    }
  };

  segment_layout(int ranks, int bank_count)
      : ranks_(ranks), masks_size_(in_pages(ranks * sizeof(std::uint32_t))),
        slot_size_(in_pages(3 * line_pair + bank_count * banks::buffers_per_bank * sizeof(cell))) {}

  static std::size_t in_pages(std::size_t size) { return (size + 4095) / 4096 * 4096; }

  std::size_t size() const { return masks_size_ + lane_count * ranks_ * slot_size_; }

  /// A wake mask for each rank: the bits of the ranks whose writes it waits for while it sleeps.
  std::atomic<std::uint32_t>* wake_masks(std::byte* base) const {
    return reinterpret_cast<std::atomic<std::uint32_t>*>(base);
  }
  static std::uint32_t bit_of(int rank) { return 1U << rank % 32; }

  rank_slot slot_of(std::byte* base, std::size_t lane, int rank) const {
    std::byte* start = base + masks_size_ + (lane * ranks_ + rank) * slot_size_;
    return {reinterpret_cast<std::atomic<std::uint64_t>*>(start),
            reinterpret_cast<std::atomic<std::uint64_t>*>(start + line_pair),
            reinterpret_cast<std::atomic<bank_set_number>*>(start + 2 * line_pair),
            reinterpret_cast<cell*>(start + 3 * line_pair)};
  }

private:
  std::size_t ranks_;
  std::size_t masks_size_;
  std::size_t slot_size_;
};

/// Where a part lies in the buffer of `rank`. In an alltoall, that leaves out the rank's own part.
inline int place_of_part(const problem& task, int rank, int part) {
  return task.kind == collective_kind::alltoall && part > rank ? part - 1 : part;
}

} // namespace tutti::detail
