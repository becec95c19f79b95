#pragma once

#include "runtime/base/prefetch.hpp"
#include "transports/interface/frame.hpp"

#include <array>
#include <atomic>

namespace tutti::detail {

/// The least size for a single copy. Below it, the system calls cost more than a second copy.
inline constexpr std::uint64_t least_single_copy = 16 << 10;

/// The chunks `first` up to but not including `last`.
struct chunk_range {
  std::uint32_t first = 0;
  std::uint32_t last = 0;

  bool empty() const { return first >= last; }
};

/// Shares out the chunks of one transfer between two processes, so that each is copied once. The
/// receiver claims from the front and the sender from the back: if either is busy elsewhere, the
/// other does it all.
class alignas(64) claim_cursor {
public:
  static constexpr std::uint32_t max_chunks = (1 << 20) - 1;

  /// `epoch` tells this transfer from earlier ones that used the cursor.
  void open(std::uint32_t epoch, chunk_range chunks) {
    word_.store(encode(epoch, chunks), std::memory_order_release);
  }

  /// Call it before `open` or a claim, so that the cache line moves meanwhile, and only once.
  void prefetch_line() const { prefetch_for_writing(&word_); }

  /// Each claims up to `count` chunks.
  chunk_range claim_front(std::uint32_t epoch, std::uint32_t count) {
    return claim(epoch, count, true);
  }
  chunk_range claim_back(std::uint32_t epoch, std::uint32_t count) {
    return claim(epoch, count, false);
  }

private:
  static std::uint64_t encode(std::uint32_t epoch, chunk_range free) {
    return std::uint64_t{epoch} << 40 | std::uint64_t{free.first} << 20 | free.last;
  }

  chunk_range claim(std::uint32_t epoch, std::uint32_t count, bool front) {
    for (auto seen = word_.load(std::memory_order_acquire);;) {
      const chunk_range free{static_cast<std::uint32_t>(seen >> 20) & max_chunks,
                             static_cast<std::uint32_t>(seen) & max_chunks};
      if (free.empty() || encode(epoch, free) != seen)
        return {};
      const auto taken = count < free.last - free.first ? count : free.last - free.first;
      const auto split = front ? free.first + taken : free.last - taken;
      const chunk_range low{free.first, split};
      const chunk_range high{split, free.last};
      if (word_.compare_exchange_weak(seen, encode(epoch, front ? high : low),
                                      std::memory_order_acq_rel))
        return front ? low : high;
    }
  }

  std::atomic<std::uint64_t> word_;
};

/// Lets the owner of some memory stop a peer's copy into it, with no help from that peer.
///
/// The first two words are the remote `iovec` of `process_vm_writev`, which the kernel reads as the
/// call begins. The writer arms the gate, checks its right to write, and enters. The owner takes
/// that right away and shuts the gate. From then on, only a call that had already begun can write.
struct alignas(64) write_gate {
  static constexpr std::uint64_t armed = ~std::uint64_t{0};

  void arm() { length.store(armed); }

  /// Returns false if the gate was shut after `arm`. Either way, `leave` follows.
  bool enter(std::int32_t thread, std::uint64_t target, std::uint64_t size) {
    writer.store(thread, std::memory_order_relaxed);
    address.store(target, std::memory_order_relaxed);
    auto expected = armed;
    return length.compare_exchange_strong(expected, size);
  }

  void leave() { writer.store(0, std::memory_order_release); }

  void shut() { length.exchange(0); }

  std::atomic<std::uint64_t> address;
  std::atomic<std::uint64_t> length;
  /// The ID of the thread that has entered, or 0.
  std::atomic<std::int32_t> writer;
};

/// What two processes share about the single-copy transfers in one direction.
struct single_copy_state {
  static constexpr std::size_t cursor_count = 8;

  std::array<claim_cursor, cursor_count> cursors;
  /// One for each cursor. A claim on the cursor is the right to write.
  std::array<write_gate, cursor_count> gates;

  /// How often the sender has taken back a buffer without waiting for the receiver. It counts
  /// first and names the buffer in a frame afterwards, so a receiver that has seen as many frames
  /// knows that all it read was still lent.
  alignas(64) std::atomic<std::uint64_t> retractions;

  /// Set by the receiver when it gives the sender up, which must then stop writing to its windows.
  alignas(64) std::atomic<std::uint32_t> windows_barred;
  write_gate window_gate;
};

/// Copies straight between this process's memory and that of a peer on the same host.
class direct_path {
public:
  virtual ~direct_path() = default;

  /// False once the system has refused such a copy.
  virtual bool usable() const = 0;

  /// Call it before telling the peer any address, since the kernel may need our consent (Yama).
  virtual void admit_peer() {}

  /// Both return whether all was copied. The gate is an outbound one, and has been armed.
  virtual bool read(std::uint64_t peer_address, std::span<std::byte> into) = 0;
  virtual bool write(write_gate& gate, std::uint64_t peer_address, byte_view from) = 0;

  /// For an inbound gate that has been shut: whether the kernel may still be copying for the peer.
  /// That ends by itself, even if the peer is stopped meanwhile.
  virtual bool peer_is_writing(const write_gate& gate) const = 0;

  virtual single_copy_state& inbound() = 0;
  virtual single_copy_state& outbound() = 0;
};

} // namespace tutti::detail
