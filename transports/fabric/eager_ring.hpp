#pragma once

#include "transports/fabric/wire.hpp"

#include <atomic>

namespace tutti::detail::fabric {

/// Eager RDMA between two processes. Each writes small messages into the other's ring, which that
/// polls. It spares a message the library's receive and completion, but wakes nobody. So a receiver
/// grants slots only while it is busy, and without a grant, messages go the usual way.
class eager_ring {
public:
  static constexpr std::size_t longest_message = 120;
  static constexpr std::uint32_t slot_count = 64;

  /// The bytes of a write land in any order. But a free slot is all zeros, so a byte that is
  /// missing lowers the sum of the slot's parts, and `head` is chosen to make that sum `complete`.
  template <std::size_t Room>
  struct sealed {
    /// The message's size in the low byte, and above it what the sum lacks.
    std::uint64_t head;
    std::array<std::uint64_t, Room / 8> words;
  };
  using slot = sealed<longest_message>;

  /// The longest message that fits in one write of that port. 0 if it has no rings.
  static std::size_t longest_for(const port_traits& traits) {
    const std::size_t whole_words = traits.max_written_now / 8 * 8;
    return std::clamp<std::size_t>(whole_words, 8, sizeof(slot)) - sizeof(slot::head);
  }

  /// Null if the port cannot allocate the memory.
  static std::shared_ptr<eager_ring> make(port& adapter, peer& other);

  eager_ring(std::unique_ptr<allocation> memory, peer& other);

  /// What the peer needs for `meet`. The ID tells this ring from an earlier one.
  std::uint64_t id() const { return id_; }
  byte_view descriptor() const { return memory_->descriptor(); }

  /// Returns false if the peer's ring is out of reach, or is not the one that this has met before.
  bool meet(std::uint64_t their_id, byte_view their_descriptor);

  // -- Sending, after `meet` ----------------------------------------------------------------------

  /// Whether the peer still polls the ring.
  bool is_granted() const { return is_grant(load(own_.grant)); }

  bool has_room() const {
    const std::uint64_t grant = load(own_.grant);
    return is_grant(grant) && static_cast<std::int32_t>(grant - written_) > 0;
  }

  /// Needs `has_room`, and a frame with zeros after it up to the end of its last word.
  template <std::size_t Room>
  bool write(sealed<Room>& message, std::size_t size) {
    message.head = (complete - sum_of(message, size)) << 8 | size;
    if (!other_.write_now(*theirs_, offsetof(layout, slots) + written_ % slot_count * sizeof(slot),
                          std::as_bytes(std::span{&message, 1}).first(bytes_for(size))))
      return false;
    ++written_;
    return true;
  }

  // -- Receiving ----------------------------------------------------------------------------------

  /// The next message, if all of it has landed. It stays in place until `free_slots`.
  byte_view front() const {
    slot& next = own_.slots[taken_ % slot_count];
    const std::uint64_t head = load(next.head);
    const std::size_t size = head & 0xff;
    if (size < frame_overhead || size > longest_message ||
        (head >> 8) + sum_of(next, size) != complete)
      return {};
    return std::as_bytes(std::span{next.words}).first(size);
  }

  void pop() { ++taken_; }

  bool has_slots_to_free() const { return taken_ - freed_ >= slot_count / 2; }
  void free_slots();

  bool is_open() const { return is_open_; }
  /// Grants the peer all free slots.
  void open();
  /// Takes the grant back, unless the library is busy. A write may be under way all the same.
  void close();

private:
  static constexpr std::uint64_t complete = (std::uint64_t{1} << 40) - 1;

  struct layout {
    /// The peer's: how many messages may have been written to it in all, with a check. Or 0.
    alignas(64) std::uint64_t grant;
    alignas(64) std::array<slot, slot_count> slots;
  };

  static std::uint64_t load(std::uint64_t& word) {
    return std::atomic_ref{word}.load(std::memory_order_relaxed);
  }

  /// The upper half shows a word that has landed only in part.
  static std::uint64_t grant_of(std::uint32_t count) {
    return std::uint64_t{~count * 0x9e3779b1U} << 32 | count;
  }
  static bool is_grant(std::uint64_t word) {
    return word == grant_of(static_cast<std::uint32_t>(word));
  }

  static std::size_t bytes_for(std::size_t size) { return sizeof(slot::head) + (size + 7) / 8 * 8; }

  static std::uint64_t sum_of(auto& message, std::size_t size) {
    std::uint64_t sum = 0;
    const auto add = [&](std::size_t i) {
      const std::uint64_t word = load(message.words[i]);
      sum += (word >> 32) + static_cast<std::uint32_t>(word);
    };
    constexpr std::size_t in_any_frame = frame_overhead / 8;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < in_any_frame; ++i)
      add(i);
    for (std::size_t i = in_any_frame; i * 8 < size; ++i)
      add(i);
    return sum;
  }

  bool send_grant(std::uint64_t word);

  layout& own_;
  std::uint32_t taken_ = 0;
  std::uint32_t freed_ = 0;
  std::uint32_t written_ = 0;
  bool is_open_ = false;
  peer& other_;
  std::unique_ptr<imported_memory> theirs_;
  std::unique_ptr<allocation> memory_;
  std::uint64_t id_;
  std::uint64_t their_id_ = 0;
};

} // namespace tutti::detail::fabric
