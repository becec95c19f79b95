#pragma once

#include "runtime/base/os.hpp"

#include <tutti/buffer.hpp>

#include <array>
#include <mutex>
#include <optional>
#include <unordered_map>

namespace tutti::detail {

/// Names a shared buffer in any process of the host. `segment` is 0 for a buffer that is not
/// shared.
struct block_reference {
  std::uint64_t segment = 0;
  std::uint32_t index = 0;
  std::uint32_t generation = 0;
};

/// One process's mapping of the memory file that holds a node's shared buffers. Any thread may use
/// it, and each of its buffers keeps it alive.
///
/// Each buffer is a *block*, whose entry in the file has a bit for each process that holds it. A
/// process locks the byte of the file whose number is that of its bit, its *slot*. The kernel drops
/// that lock at its death, and so a holder counts for exactly as long as it can read the memory,
/// whether it is frozen, expelled or has stopped its node.
class buffer_segment : public std::enable_shared_from_this<buffer_segment> {
public:
  /// The mapping of the segment with that ID that this process has, or null.
  static std::shared_ptr<buffer_segment> find(std::uint64_t id);

  /// Maps another process's segment, with its buffers read-only.
  static result<std::shared_ptr<buffer_segment>> join(const unique_fd& file);

  /// Both are empty for a buffer that is not shared.
  static block_reference reference_to(const buffer& data);
  static std::shared_ptr<buffer_segment> of(const buffer& data);

  virtual ~buffer_segment();

  /// Nothing if the block has been freed, as it may once its sender has died.
  std::optional<buffer> acquire(const block_reference& wanted, std::size_t size);

  /// A descriptor for another process to `join`. Empty if there is none to be had.
  unique_fd reopen() const;

  /// Where its buffers lie.
  std::span<std::byte> memory() const { return data_; }

  /// Whether this process holds any of its buffers.
  bool is_held() const;

  /// If the segment's owner is gone, frees the pages that no living process holds.
  void free_orphaned_pages();

protected:
  struct extent {
    std::size_t offset = 0;
    std::size_t size = 0;
  };

  buffer_segment() = default;

  /// Makes the file, and this object its owner. Call it once a `shared_ptr` has this object.
  result<void> create(std::size_t capacity, std::size_t most_blocks);

  /// For the owner. The entry must be free, and no higher than one past those that were used.
  buffer open_block(std::uint32_t index, extent place);

  /// Frees the block if nobody holds it, and returns whether this call did.
  bool try_free(std::uint32_t index);

  /// Forgets the dead among the holders of those blocks.
  void forget_dead_holders(const std::vector<std::uint32_t>& blocks);

  void free_pages(extent place) const;

  /// This process has dropped its last copy of a block. No lock is held.
  virtual void on_dropped(std::uint32_t) {}

private:
  struct header;
  struct entry;
  struct hold;

  result<void> map(const unique_fd& file, std::size_t size);
  bool take_slot();
  bool lock_slot(std::size_t slot, bool locked) const;
  void clear_slot(std::size_t slot);
  void publish();
  buffer make_buffer(std::uint32_t index, std::uint32_t generation, extent place);
  void drop(std::uint32_t index);

  header& head() const;
  std::span<entry> used_entries() const;

  /// Opened for this object alone, since a lock belongs to all who share a descriptor.
  unique_fd file_;
  std::span<std::byte> mapping_;
  // Copies of the header's figures, which have been checked against the file's size.
  std::uint64_t id_ = 0;
  std::span<entry> entries_;
  std::span<std::byte> data_;
  std::size_t slot_ = 0;
  unsigned fork_generation_ = 0;

  /// Guards what follows, and this process's bits.
  mutable std::mutex mutex_;
  /// How often each block that this process holds has been acquired.
  std::unordered_map<std::uint32_t, std::size_t> holds_;

  /// Guards the locks on other slots, and `blocks_at_last_sweep_`.
  std::mutex sweeping_;
  std::size_t blocks_at_last_sweep_ = 0;
};

} // namespace tutti::detail
