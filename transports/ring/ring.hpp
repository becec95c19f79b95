#pragma once

#include "runtime/base/prefetch.hpp"
#include "runtime/datatype/copy.hpp"
#include "transports/interface/channel.hpp"

#include <array>
#include <atomic>

namespace tutti::detail {

/// Carries frames one way between one writer and one reader. It starts as zeroed memory.
///
/// Each frame takes one cell, so a small one arrives with its flag in a single cache line. Larger
/// payloads lie in `bulk`, where both sides work out the same position.
struct ring {
  static constexpr std::uint32_t cell_count = 256;
  static constexpr std::size_t bulk_size = 96 << 10;
  /// Beyond this, between cores that share no cache, a rendezvous with one copy is quicker.
  static constexpr std::size_t max_payload = 16 << 10;
  static constexpr std::size_t line = 64;
  /// Beyond this much of a payload, the hardware prefetches as well as we could.
  static constexpr std::size_t prefetched = 1 << 10;

  /// What a cell says about its frame, besides the header.
  struct alignas(4) label {
    std::uint16_t size;
    /// How many frames the writer had taken from the ring that runs the other way, modulo 256.
    std::uint8_t seen;
    /// Whether the writer expects to pause after this frame.
    std::uint8_t ends_burst;
  };

  struct alignas(line) cell {
    /// The frame's number, counted from 1. Written last.
    std::atomic<std::uint32_t> number;
    ring::label label;
    frame_header header;
    std::array<std::byte, least_max_short> payload;

    /// Makes the cell visible to the reader. The payload must be in place.
    void publish(const frame_header& given, ring::label about, std::uint32_t mark) {
      label = about;
      header.assign_in_words(given);
      number.store(mark, std::memory_order_release);
    }
  };

  /// The cell that follows `count` frames. Those of a page are used out of order. Else the reader's
  /// hardware would fetch the next ones early, and the writer would have to take them back.
  cell& cell_after(std::uint32_t count) { return cells[(count ^ (count & 3) << 3) % cell_count]; }

  /// How far one side has come.
  struct position {
    std::uint32_t cells = 0;
    /// Counts the bytes skipped at the end too.
    std::uint32_t bytes = 0;
    std::uint32_t offset = 0;

    /// Moves past a payload in `bulk`, and returns where it starts.
    std::size_t pass(std::size_t size) {
      const auto rounded = static_cast<std::uint32_t>((size + line - 1) / line * line);
      if (offset + rounded > bulk_size) {
        bytes += static_cast<std::uint32_t>(bulk_size) - offset;
        offset = 0;
      }
      bytes += rounded;
      return std::exchange(offset, offset + rounded);
    }
  };

  /// How many cells and bytes the reader has freed. It lies two cache lines from the rest, since
  /// the hardware fetches them in pairs.
  alignas(2 * line) std::atomic<std::uint64_t> freed;
  alignas(2 * line) std::array<cell, cell_count> cells;
  std::array<std::byte, bulk_size> bulk;
};

static_assert(sizeof(ring::cell) == ring::line);

/// The writing end of a ring. Each cache line that it fills must first be taken from the reader's
/// cache, which takes as long as all the rest of a send. So it asks for lines ahead of time.
///
/// A *burst* is the frames that are written between two waits, and is likely to be as long as the
/// last. Two sides either *take turns*, or their frames cross, as in an exchange. In turns, the
/// reader spins on the next cell until just before it is written. Otherwise the reader leaves that
/// cell alone after a burst, the writer keeps it, and the line travels once for a frame and not
/// twice.
class ring_writer {
public:
  ring_writer() = default;
  explicit ring_writer(ring& shared) : ring_(&shared) {}

  /// Writes a payload that fits in the cell. Returns false if there is no room.
  bool write_short(const frame_header& header, byte_view payload) {
    if (!has_free_cell() && !(refresh() && has_free_cell())) [[unlikely]]
      return false;
    ring::cell& cell = next_cell();
    copy_small(cell.payload.data(), payload.data(), payload.size());
    publish(cell, header, payload.size());
    return true;
  }

  /// Returns false, without calling `pack`, if there is no room.
  bool write(const frame_header& header, std::size_t size, const auto& pack) {
    auto next = at_;
    std::byte* payload =
        size <= least_max_short ? next_cell().payload.data() : &ring_->bulk[next.pass(size)];
    if (!(has_free_cell() && fits(next)) && !(refresh() && has_free_cell() && fits(next)))
      return false;
    pack(std::span{payload, size});
    at_ = next;
    publish(next_cell(), header, size);
    if (size > least_max_short)
      prepare_for(size);
    return true;
  }

  /// The same for a payload that is one run of bytes.
  bool write(const frame_header& header, byte_view payload) {
    return write(header, payload.size(), copy_of(payload));
  }

  /// Call it when the writer begins to wait.
  void end_burst() {
    if (burst_ != 0)
      last_burst_ = std::exchange(burst_, 0);
    if (std::exchange(has_turn_, false))
      return;
    for (std::uint32_t i = 0; i < std::min(last_burst_, longest_prepared_burst); ++i)
      prefetch_for_writing(&ring_->cell_after(at_.cells + i));
  }

  /// Call it when frames have come: `taken` from the other ring so far, and the last one's `seen`.
  void note_arrival(std::uint32_t taken, std::uint8_t seen) {
    burst_ = 0;
    seen_ = static_cast<std::uint8_t>(taken);
    has_turn_ = seen == static_cast<std::uint8_t>(at_.cells);
  }

  /// Whether the peer's last frame was written after it had taken all of ours.
  bool has_turn() const { return has_turn_; }

  /// Call it when incoming frames have been handled, and may be answered at once.
  void expect_reply() {
    if (burst_ == 0)
      prefetch_for_writing(&next_cell());
  }

  ring::label label_for(std::size_t size) const {
    return {static_cast<std::uint16_t>(size), seen_, burst_ + 1 == last_burst_};
  }

  std::uint32_t written() const { return at_.cells; }

  /// Where in `bulk` the last payload ends.
  std::size_t offset() const { return at_.offset; }

  /// Whether the reader has freed more than `refresh` last saw.
  bool has_news() const { return ring_->freed.load(std::memory_order_relaxed) != freed_; }

  /// True once for each time that `bulk` has been read to its end, and was not written since the
  /// last call.
  bool has_gone_idle() {
    const auto freed = static_cast<std::uint32_t>(ring_->freed.load(std::memory_order_acquire));
    return std::exchange(bytes_at_last_look_, at_.bytes) == at_.bytes && freed == at_.bytes &&
           std::exchange(bytes_when_idle_, at_.bytes) != at_.bytes;
  }

  bool refresh() {
    const auto before = std::exchange(freed_, ring_->freed.load(std::memory_order_acquire));
    return before != freed_;
  }

  ring::cell& next_cell() const { return ring_->cell_after(at_.cells); }

private:
  static constexpr std::uint32_t longest_prepared_burst = 4;

  std::uint32_t free_cells(std::uint64_t freed) const {
    return ring::cell_count - (at_.cells - static_cast<std::uint32_t>(freed >> 32));
  }
  bool has_free_cell() const { return free_cells(freed_) - 1 < ring::cell_count; }

  bool fits(ring::position next) const {
    return next.bytes - static_cast<std::uint32_t>(freed_) <= ring::bulk_size;
  }

  void publish(ring::cell& cell, const frame_header& header, std::size_t size) {
    const auto number = ++at_.cells;
    cell.publish(header, label_for(size), number);
    if (++burst_ > std::min(last_burst_, longest_prepared_burst))
      prefetch_for_writing(&ring_->cell_after(number + 2));
  }

  /// The next payload is likely to have the size of the last, so its lines are asked for now.
  void prepare_for(std::size_t size) {
    auto next = at_;
    const std::byte* const payload = &ring_->bulk[next.pass(size)];
    if (size <= ring::prefetched && fits(next))
      for (std::size_t done = 0; done < size; done += ring::line)
        prefetch_for_writing(payload + done);
  }

  ring* ring_ = nullptr;
  ring::position at_;
  std::uint32_t burst_ = 0;
  std::uint32_t last_burst_ = 1;
  std::uint8_t seen_ = 0;
  bool has_turn_ = false;
  std::uint64_t freed_ = 0;
  std::uint32_t bytes_at_last_look_ = 0;
  std::uint32_t bytes_when_idle_ = 0;
};

/// The reading end of a ring. It asks for the cache lines of several frames at once.
class ring_reader {
public:
  ring_reader() = default;
  explicit ring_reader(ring& shared) : ring_(&shared) {}

  const ring::cell& next_cell() const { return ring_->cell_after(at_.cells); }

  bool has_frame() const {
    return next_cell().number.load(std::memory_order_acquire) == at_.cells + 1;
  }

  std::uint32_t taken() const { return at_.cells; }

  /// The `label::seen` of the last frame that was read.
  std::uint8_t seen() const { return seen_; }

  /// Hands a batch of frames to `take`. Returns false if the writer broke the ring's rules.
  bool read(const auto& take) {
    // A batch also ends when it has used up a credit's worth, so the writer refills while we copy.
    const auto start = at_.bytes;
    for (int i = 0; i < batch && at_.bytes - start < lazy_bytes && has_frame(); ++i) {
      const ring::cell& cell = ring_->cell_after(at_.cells++);
      const ring::label label = cell.label;
      seen_ = label.seen;
      // In a burst, the next cells travel while the actors handle these.
      if ((i == 1 || i == batch - 1) && label.ends_burst == 0)
        for (int ahead = 0; ahead < (i == 1 ? batch - 2 : batch); ++ahead)
          prefetch_for_reading(&ring_->cell_after(at_.cells + ahead));
      const std::size_t size = label.size;
      const std::byte* payload = cell.payload.data();
      if (size > least_max_short) [[unlikely]] {
        if (size > ring::max_payload)
          return false;
        payload = &ring_->bulk[at_.pass(size)];
        for (std::size_t done = 0; done < size && done < ring::prefetched; done += ring::line)
          prefetch_for_reading(payload + done);
      }
      take(frame{cell.header, {payload, size}, leases_});
      if (label.ends_burst != 0)
        break;
    }
    return true;
  }

  /// Returning credit costs the writer a cache miss, so it is done only for sizeable amounts.
  bool owes_credit() const {
    return at_.cells - told_.cells >= lazy_cells || at_.bytes - told_.bytes >= lazy_bytes;
  }

  /// Frees what was read, if enough is owed and nothing is leased. Returns whether it did.
  bool return_credit() { return owes_credit() && tell_writer(); }

  /// The same for any amount of `bulk`.
  bool return_all_credit() { return at_.bytes != told_.bytes && tell_writer(); }

private:
  bool tell_writer() {
    if (leases_ != 0)
      return false;
    told_ = at_;
    ring_->freed.store(std::uint64_t{at_.cells} << 32 | at_.bytes, std::memory_order_release);
    return true;
  }

  /// About as many cache lines as a core can have on their way.
  static constexpr int batch = 12;
  static_assert(batch <= frames_per_poll);
  static constexpr std::uint32_t lazy_cells = ring::cell_count / 4;
  static constexpr std::uint32_t lazy_bytes = 16 << 10;
  static_assert(lazy_bytes + 2 * ring::max_payload <= ring::bulk_size,
                "the largest frame must fit after a skip, whatever is not yet told");

  ring* ring_ = nullptr;
  ring::position at_;
  ring::position told_;
  int leases_ = 0;
  std::uint8_t seen_ = 0;
};

} // namespace tutti::detail
